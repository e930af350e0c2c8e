//! The output of `sacct`. `sacct.txt` is from Slurm 22.05.8 with one node of four GPUs, less some of its rows.

use crate::*;

const REAL: &str = include_str!("sacct.txt");
const HEADER: &str = "JobID|Account|Partition|Submit|Start|Elapsed|Timelimit|State|AllocTRES";

fn site(mappings: &[&str]) -> Site {
    let names = |all: &str| all.split(' ').map(String::from).collect();
    Site {
        mappings: mappings.iter().map(|text| text.parse().unwrap()).collect(),
        queues: names("vision speech big-lab"),
        resources: names("cpu memory nvidia.com/gpu"),
        flavors: names("h100"),
        ..Site::default()
    }
}

/// Each job in one line of words, with its submission, duration, limit and wait.
fn jobs(text: &str, mappings: &[&str]) -> Result<Vec<String>, String> {
    let trace = muster::simulate::trace::read(text, &site(mappings))?;
    let each = trace.rows.iter().map(|row| {
        let demand = &trace.demands[row.demand];
        let [limit, waited] = [row.limit, row.waited].map(|span| span.map_or(0, |it| it.as_secs()));
        let sets = demand.sets.iter().map(|it| format!(" {}x[{}]{}", it.count, it.requests, it.flavors.concat()));
        let times = (row.submit.0 / 1000, row.duration.as_secs(), limit, waited);
        format!("{} {} {times:?}{}", row.name, demand.queue, sets.collect::<String>())
    });
    Ok(each.collect())
}

/// Its times are minutes past noon.
fn row(id: &str, [submit, start]: [u32; 2], rest: &str) -> String {
    format!("{id}|vision|gpu|2026-03-01T12:{submit:02}:00|2026-03-01T12:{start:02}:00|{rest}\n")
}

fn table(rows: &[String]) -> String {
    format!("{HEADER}\n{}", rows.concat())
}

#[test]
fn steps_are_skipped_arrays_are_jobs_and_a_requeued_job_is_one() {
    let sweep = "1x[2 cpu, 1500Mi memory, 2 nvidia.com/gpu]";
    let expected = [
        "1 vision (0, 10, 93600, 1) 1x[8 cpu, 32Gi memory, 4 nvidia.com/gpu]h100".into(),
        "3 speech (0, 3, 7200, 17) 1x[1 cpu, 500Mi memory]".into(),
        format!("2_0 speech (1, 5, 1800, 11) {sweep}"),
        format!("2_1 speech (1, 5, 1800, 11) {sweep}"),
        format!("2_2 speech (1, 5, 1800, 16) {sweep}"),
        "6 speech (30, 12, 0, 0) 1x[2 cpu, 1000Mi memory]".into(),
    ];
    let forms = [
        REAL.into(),
        REAL.replace('\n', "|\r\n"),
        REAL.replace('|', "\t"),
        REAL.replace("Elapsed", "Other"),
        REAL.replace("mem=32G", "mem=32768M").replace("mem=1500M", "mem=1500"),
        REAL.repeat(2),
        REAL.lines().map(|line| format!("\"{}\"\n", line.replace('|', "\",\""))).collect(),
    ];
    forms.iter().for_each(|form| assert_eq!(jobs(form, &[]).unwrap(), expected, "{form}"));
}

#[test]
fn it_is_played_and_held_against_the_waits_that_slurm_gave() {
    let cluster = flavor() + &queue("vision", 8, json!({})) + &queue("speech", 4, json!({}));
    let desk = Desk::new(&cluster, REAL);
    // Job 3 takes one of four CPUs, so the sweep's second task starts after 2 s and its third after 5 s.
    let recorded = json!({"workloads": 5, "waitSeconds": {"longest": 17}, "replayedWaitSeconds": {"longest": 5}});
    has(&desk.json(&[]), json!({"finished": 6, "queues": {"speech": {"recorded": recorded}}}));
    let notes = String::from_utf8(desk.run(&[]).stderr).unwrap();
    mentions(&notes, "3 job(s) or array(s) never started");
    mentions(&notes, "no queue has quota for \"gres/gpu\", \"mem\", so jobs run without");
    has(&desk.json(&["--map=account:speech=vision/main"]), json!({"queues": {"vision": {"workloads": 6}}}));
    mentions(
        &String::from_utf8(desk.run(&["--map=partition:debg=vision"]).stderr).unwrap(),
        "debg=vision applies to no job",
    );
    desk.refuses(&["--map=partition:gpu=quick"], "--map partition:gpu=quick: there is no queue quick");
    Desk::new(&cluster, trace(&[])).refuses(&["--map=account:a=b"], "--map is for the output of sacct");
}

#[test]
fn nodes_are_pods_and_the_parts_of_a_job_start_together() {
    let text = table(&[
        row("1", [0, 1], "2-00:00:01|2-00:00:00|TIMEOUT|cpu=1K,gres/gpu:a100=7,mem=1.50T,node=4,billing=9"),
        row("2+0", [0, 2], "05:00|1-30:00|COMPLETED|cpu=1,node=1"),
        row("2+1", [0, 2], "06:00|1-30:00|COMPLETED|cpu=8,node=2"),
        row("3", [0, 3], "00:00:00|INVALID|CANCELLED by 7|"),
    ]);
    let each = "256 cpu, 384Gi memory";
    let expected = [
        format!("1 vision (0, 172801, 172801, 60) 3x[{each}, 2 nvidia.com/gpu] 1x[{each}, 1 nvidia.com/gpu]"),
        "2 vision (0, 360, 88200, 120) 1x[1 cpu] 2x[4 cpu]".into(),
    ];
    assert_eq!(jobs(&text, &[]).unwrap(), expected);
}

#[test]
fn an_id_goes_on_only_after_an_interruption() {
    let second = row("1", [5, 7], "00:09:00|UNLIMITED|COMPLETED|cpu=1");
    let after =
        |state: &str| jobs(&table(&[row("1", [0, 1], &format!("00:04:00||{state}|cpu=1")), second.clone()]), &[]);
    assert_eq!(after("PREEMPTED").unwrap(), ["1 vision (0, 540, 0, 180) 1x[1 cpu]"]);
    assert_eq!(after("RESIZING").unwrap(), ["1 vision (0, 780, 0, 60) 1x[1 cpu]"]);
    assert_eq!(after("COMPLETED").unwrap().len(), 2);
}

#[test]
fn raw_columns_are_read_and_a_name_may_hold_the_separator() {
    let text = "JobIDRaw|JobName|Account|Submit|Start|ElapsedRaw|TimelimitRaw|ReqTRES\n\
        3|a|b \"x|Big_Lab|1798773675|1798773692|3|120|cpu=1,gres/gpu:h100=1\n";
    assert_eq!(jobs(text, &[]).unwrap(), ["3 big-lab (0, 3, 7200, 17) 1x[1 cpu, 1 nvidia.com/gpu]h100"]);
    let mapped = jobs(text, &["gres/gpu=amd.com/gpu", "gres/gpu:h100=fast"]).unwrap();
    assert_eq!(mapped, ["3 big-lab (0, 3, 7200, 17) 1x[1 amd.com/gpu, 1 cpu]fast"]);
    let doubtful = text.replace("Account|", "Account|Comment|").replace("Lab|", "Lab||");
    mentions(&jobs(&doubtful, &[]).unwrap_err(), "line 2 has 10 cells, and the header has 9; a name or a comment");
}

#[test]
fn a_name_in_the_first_column_may_begin_as_a_remark_does() {
    let rows =
        ["# x|1", "#sweep|2", "ok|3"].map(|row| format!("{row}|vision|1798773675|1798773692|3|gres/gpu:h100=1\n"));
    let text =
        format!("# May\nJobName|JobID|Account|Submit|Start|ElapsedRaw|AllocTRES\n# a \"remark\n{}", rows.concat());
    for text in [text.replace('|', ";"), text] {
        assert_eq!(jobs(&text, &[]).unwrap().len(), 3);
        mentions(
            &muster::simulate::trace::read(&text, &site(&[])).unwrap().notes.concat(),
            "without the column ReqTRES",
        );
    }
}

#[test]
fn a_mapped_account_wins_over_a_partition() {
    let queues = |text: &str, mappings: &[&str]| {
        let all = jobs(text, mappings)?;
        Ok::<_, String>(all[..3].iter().map(|job| job.split(' ').nth(1).unwrap()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(queues(REAL, &["partition:short=quick"]).unwrap(), "vision quick speech");
    assert_eq!(queues(REAL, &["partition:gpu=g", "Account:Vision=v"]).unwrap(), "v speech g");
    let renamed = REAL.replace("speech", "bio").replace("|short|", "|debug|").replacen("bio", "chem", 1);
    assert_eq!(queues(&renamed, &["account:*=rest"]).unwrap(), "vision rest rest");
    let words = "no ClusterQueue is named after the account \"bio\", the account \"chem\"; pass --map";
    mentions(&queues(&renamed, &[]).unwrap_err(), words);
}

#[test]
fn what_is_lacking_is_named_with_the_command_that_gives_it() {
    let cases = [
        (
            "JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n1|train|gpu|vision|8|COMPLETED|0:0\n",
            "line 1: this output of sacct lacks Submit, Start, Elapsed, AllocTRES; run TZ=UTC sacct -a -D -P",
        ),
        ("JobID     Account   Submit\n------ ------ ------\n", "sacct without -P, which cuts cells short; run TZ"),
        (REAL.split_once('\n').unwrap().1, "sacct without its header; run TZ"),
        (&REAL.replace("2027-01-01T", ""), "line 2, column 5 (eligible): \"03:23:48\" has no whole date"),
        (&REAL.replace("cpu=8,", "cpu=8+"), "is not a list such as cpu=8"),
    ];
    cases.into_iter().for_each(|(text, words)| mentions(&jobs(text, &[]).unwrap_err(), words));
    let mut two = site(&[]);
    two.resources.insert("amd.com/gpu".into());
    mentions(
        &muster::simulate::trace::read(REAL, &two).unwrap_err(),
        "may be amd.com/gpu or nvidia.com/gpu; pass --map",
    );
}
