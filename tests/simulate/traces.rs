//! Traces as people save and type them.

use muster::engine::units::Amount;
use muster::simulate::trace::{ExportedJob, Pods, write};

use crate::*;

const HEADER: &str = "name,queue,submit,duration,pods,priority,cpu,memory,example.com/gpu";

/// Each row in one line of words.
#[track_caller]
fn rows(text: &str) -> Vec<String> {
    let trace = read(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    let each = trace.rows.iter().map(|row| {
        let (it, times) = (&trace.demands[row.demand], (row.submit.0, row.duration.as_millis()));
        format!("{} {} {times:?} {}x {} {}", row.name, it.queue, it.sets[0].count, row.priority.0, it.sets[0].requests)
    });
    each.collect()
}

#[track_caller]
fn submits(cells: &[&str]) -> Result<Vec<i64>, String> {
    let body: String = cells.iter().map(|cell| format!("j|q|{cell}|1\n")).collect();
    Ok(read(&format!("name|queue|submit|duration\n{body}"))?.rows.iter().map(|row| row.submit.0 / 1000).collect())
}

#[test]
fn the_same_jobs_are_read_however_they_were_saved() {
    let clean = format!("{HEADER}\none,a/b,0,5400,2,-5,1500m,1Gi,0\ntwo,c,90,1234.5,,,,,1\n");
    let expected =
        ["one a/b (0, 5400000) 2x -5 1500m cpu, 1Gi memory", "two c (90000, 1234500) 1x 0 1 example.com/gpu"];
    let forms = [
        clean.clone(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace(',', "\t"),
        clean.replace(',', " | "),
        format!("sep=;\n{}", clean.replace(',', ";").replace("1234.5", "1.234,5").replace("1500m", "1,5")),
        format!("Jobs of \"March\n\n,,,\n{}", clean.replace('\n', ",,\n\n ,,\n# a remark\n")),
        clean.replace(HEADER, &HEADER.to_uppercase()).replace("a/b", " \"A/B\"").replace("1Gi", "1 Gi"),
        clean.replace("two", &format!("{HEADER}\ntwo")).replace("1234.5", "\"1,234.5\""),
        clean.replace("5400", "1h30m").replace(",90,", ",90s,").replace(",2,", ",2.0,").replace("-5", "−5"),
        format!(
            "# name, queue and so on\n{}",
            clean.replace("two", "# old,b,0,1,1,0,1,1,1\n# a remark, with a \"\ntwo")
        ),
        clean.replace("two", "\"# old\",b,0,1,1,0,1,1,1\n\"# a remark, quoted\",,\ntwo"),
        clean.replace("5400", "0-01:30:00"),
        clean.replace("5400", "1:30:00").replace(",90,", ",1.5 min,"),
        clean.replace(",0,5400", ",1772355600,PT1H30M").replace(",90,", ",1772355690,"),
    ];
    forms.iter().for_each(|form| assert_eq!(rows(form), expected, "{form:?}"));
}

#[test]
fn timestamps_count_from_the_earliest() {
    let day_and_minute = [
        ["2026-03-02T10:01:00+01:00", "2026-03-01T09:00:00Z"],
        ["2026-03-02 10:01:00 +0100", "2026-03-01 09:00 UTC"],
        ["2026-03-02 0:01", "2026-03-01"],
        ["2026/03/02 09:01:00.000", "01.03.2026 09:00"],
        ["2 Mar 2026 09:01", "Mar 1, 2026 9:00 AM"],
        ["13/03/2026 09:01", "12/03/2026 09:00"],
        ["3/13/2026 1:01:00 PM", "3/12/2026 13:00"],
    ];
    day_and_minute.iter().for_each(|cells| assert_eq!(submits(cells), Ok(vec![86460, 0]), "{cells:?}"));
}

#[test]
fn times_that_could_mean_two_things_are_refused() {
    let cases: [(&[&str], &str); 7] = [
        (
            &["01/01/2026", "01/02/2026"],
            "line 3, column 3 (submit): \"01/02/2026\" may begin with the day or the month",
        ),
        (&["13/01/2026", "01/13/2026"], "another order than line 2"),
        (&["5", "2026-03-01"], "is a timestamp without a time zone, and line 2 has a length of time"),
        (&["2026-03-01T00:00Z", "2026-03-01T00:00"], "line 2 has a timestamp with a time zone"),
        (&["1772355600000"], "if it counts milliseconds"),
        (&["1/2/26"], "neither seconds nor a timestamp"),
        (&["1:30"], "write h:mm:ss"),
    ];
    cases.into_iter().for_each(|(cells, words)| mentions(&submits(cells).unwrap_err(), words));
}

#[test]
fn a_bad_cell_is_named_by_line_and_column() {
    let cases = [
        ("j,q,0,\"1,500\",1,0,1,1,1", "line 5, column 4 (duration): \"1,500\" is ambiguous; write 1500, or 1.5000"),
        ("j,q,0,,1,0,1,1,1", "line 5, column 4 (duration): it is empty"),
        ("j,q,0,-1,1,0,1,1,1", "\"-1\" is negative"),
        ("j,q,0,NaN,1,0,1,1,1", "\"NaN\" is not a length of time"),
        ("j,q,0,1,0,0,1,1,1", "column 5 (pods): \"0\" is not a whole number from 1"),
        ("j,q,0,1,1,high,1,1,1", "column 6 (priority)"),
        ("j,q,0,1,1,0,1,16GB,1", "column 8 (memory): \"16GB\" is not a quantity"),
        ("j,q,0,1,1,0,1,512m,1", "thousandths of a byte"),
        ("j,q,0,1,1,0,1,1,0.5", "column 9 (example.com/gpu): \"0.5\" is not whole"),
        ("j,q,0,1,5,1,0,1,1,1", "line 5 has 10 cells, and the header has 9"),
        ("j,q,0,1", "line 5 has 4 cells"),
        ("\"j,q,0,1,1,0,1,1,1\nk,q,0,1,1,0,1,1,1", "line 5 opens a quote that is never closed"),
    ];
    for (row, words) in cases {
        mentions(&read(&format!("Title\r\n{HEADER}\r\nj,q,0,1,,,,,\r\n\r\n{row}\r\n")).unwrap_err(), words);
    }
    mentions(&read("name;queue;submit;duration\nj;q;0;1.500").unwrap_err(), "is ambiguous");
}

#[test]
fn a_column_is_ignored_only_if_it_looks_like_no_missing_one() {
    let header = |more: &str| read(&format!("name,queue,submit,duration,{more}\n")).map(|trace| trace.notes);
    assert_eq!(header("User,submitter").unwrap().len(), 2);
    mentions(
        &header("priorty").unwrap_err(),
        "line 1, column 5: \"priorty\" is not a column of a trace; call it priority",
    );
    mentions(&header("Memory (GiB)").unwrap_err(), "call it memory");
    mentions(&header("GPUs").unwrap_err(), "such as nvidia.com/gpu");
    mentions(&header("cpu,CPU").unwrap_err(), "column 6: \"cpu\" is column 5 too");
    mentions(&read("name,queue,submit\n").unwrap_err(), "no column duration");
    mentions(&read("").unwrap_err(), "it has no header");
}

#[test]
fn written_names_are_no_formulas_and_read_back_as_they_were() {
    let requests = [("@x/y".into(), Amount::units(2))].into_iter().collect();
    let entry = ExportedJob {
        name: "=SUM(1,2)".into(),
        queue: "+q;=1".into(),
        priority: -1,
        sets: vec![Pods { count: 1, requests, ..Pods::default() }],
        ..ExportedJob::default()
    };
    let text = String::from_utf8(write(&[entry]).unwrap()).unwrap();
    let expected =
        "name,queue,submit,duration,pods,priority,limit,'@x/y\n\"'=SUM(1,2)\",'+q_=1,1970-01-01T00:00:00Z,0,1,-1,,2\n";
    assert_eq!(text, expected);
    assert_eq!(rows(&text), ["=SUM(1,2) +q_=1 (0, 0) 1x -1 2 @x/y"]);
}

#[test]
fn dates_that_are_written_as_numbers_are_not_taken_for_seconds() {
    for cells in [["20260301", "20260302"], ["46082,375", "46083"], ["46082", "46083"], ["46082.37501", "46082.37502"]]
    {
        mentions(&submits(&cells).unwrap_err(), "line 2, column 3 (submit)");
    }
    assert_eq!(submits(&["20260301s", "20260302s"]), Ok(vec![0, 1]));
    assert_eq!(submits(&["46082.5", "82.5"]), Ok(vec![46_000, 0]));
    assert_eq!(submits(&["46082s", "46092s"]), Ok(vec![0, 10]));
}

#[test]
fn memory_that_seems_to_lack_its_unit_gets_a_note() {
    let notes = |memory: &str| read(&format!("name,queue,submit,duration,memory\nj,q,0,1,{memory}")).unwrap().notes;
    mentions(&notes("128")[0], "line 2, column 5 (memory): it counts bytes");
    assert!(notes("128Mi").is_empty() && notes("0").is_empty());
}

#[test]
fn a_point_is_in_doubt_wherever_the_file_has_a_decimal_comma() {
    let with = |cpu: &str| read(&format!("name\tqueue\tsubmit\tduration\tcpu\nj\tq\t0\t5.400\t1\nk\tq\t0\t1\t{cpu}\n"));
    for cpu in ["2,5", "1.234,5", "1.234.567"] {
        mentions(&with(cpu).unwrap_err(), "line 2, column 4 (duration): \"5.400\" is ambiguous");
    }
    for cpu in ["2.5", "1,234.5", "1,234,567"] {
        assert_eq!(with(cpu).unwrap().rows[0].duration.as_millis(), 5400);
    }
}

#[test]
fn a_cell_may_have_several_lines_but_swallows_no_row() {
    let with =
        |first: &str, second: &str| format!("name,queue,submit,duration,note\n#1,q,0,1,{first}\n#2,q,0,1,{second}\n");
    assert_eq!(rows(&with("\"one,\ntwo\"", "")), ["#1 q (0, 1000) 1x 0 ", "#2 q (0, 1000) 1x 0 "]);
    mentions(&read(&with("\"", "\"")).unwrap_err(), "line 2 opens a quote that takes in the row on line 3");
}

#[test]
fn a_limit_may_be_written_as_slurm_does() {
    let trace = read("name,queue,submit,duration,limit\nj,q,0,1,UNLIMITED\nk,q,0,1,1-02:00:00\n").unwrap();
    assert_eq!(Vec::from_iter(trace.rows.iter().map(|row| row.limit.map(|it| it.as_secs()))), [None, Some(93_600)]);
}

#[test]
fn what_the_first_release_exported_plays_as_it_did() {
    let jobs = "name,queue,submit,duration,pods,priority,limit,cpu\n\
        a/job-first-1a2b3,a/main,2026-03-01T09:00:00Z,600,2,0,900,2\n\
        a/job-urgent-4c5d6,a/main,2026-03-01T09:01:00Z,120,1,100,,1500m\n";
    let result = Desk::new(&only(4, json!({"preemption": {"withinClusterQueue": "LowerPriority"}})), jobs).json(&[]);
    has(&result, json!({"evictions": 1, "makespanSeconds": 780, "workLostSeconds": 60, "totalWaitSeconds": 120}));
    assert_eq!(result.get("recorded"), None);
}
