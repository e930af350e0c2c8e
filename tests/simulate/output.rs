//! The tables, the report, and the care taken of files.

use crate::*;

#[test]
fn the_manual_shows_what_its_example_prints() {
    let (queues, jobs) =
        (include_str!("../../examples/simulation/shared.yaml"), include_str!("../../examples/simulation/jobs.csv"));
    let text = Desk::new(queues, jobs).text(&[]);
    mentions(include_str!("../../docs/simulation.md"), &text.replace("queues.yaml", "shared.yaml"));
}

#[test]
fn a_comparison_has_a_column_for_each_side_and_their_difference() {
    let jobs = trace(&["one,a,0,1h,1,0,2,", "two,a,0,1h,1,0,2,"]);
    let desk = Desk::new(&only(2, json!({})), jobs).with("more.yaml", only(8, json!({})));
    let text = desk.text(&["--compare=more.yaml"]).split_whitespace().collect::<Vec<_>>().join(" ");
    mentions(&text, "QUEUE MEASURE queues.yaml more.yaml CHANGE a Jobs 2 2 a Finished");
    mentions(&text, "Longest wait 1h00m 0s -1h00m");
    mentions(&text, "Utilisation, cpu 100.0% 50.0% -50.0%");
}

#[test]
fn names_stay_text_on_a_terminal_and_in_the_report() {
    let desk = Desk::new(&only(1, json!({})), trace(&["<img src=x>\x1b[2J,a,0,1,1,0,2,"]));
    mentions(&desk.text(&["--report=out.html"]), r"first <img src=x>\u{1b}[2J (line 2)");
    mentions(&desk.read("out.html"), "first &lt;img src=x&gt;");
}

#[test]
fn a_report_never_replaces_an_input_and_a_bad_place_is_refused_first() {
    let desk = Desk::new(&only(1, json!({})), trace(&[]));
    desk.refuses(&["--report=./jobs.csv"], "would overwrite the input");
    desk.refuses(&["--report=missing/out.html"], "there is no directory missing");
    assert_eq!(desk.read("jobs.csv"), trace(&[]));
}

#[test]
fn a_file_past_its_limit_is_refused_unread() {
    let desk = Desk::new(&only(1, json!({})), "");
    std::fs::File::create(desk.0.path().join("jobs.csv")).unwrap().set_len(513 << 20).unwrap();
    desk.refuses(&[], "jobs.csv is larger than 512 MiB");
}

#[test]
fn a_byte_order_mark_says_how_a_file_is_encoded() {
    let text = format!("\u{feff}{}", trace(&["j,a,0,7,1,0,1,"]));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        has(&Desk::new(&only(1, json!({})), bytes).json(&[]), json!({"makespanSeconds": 7}));
    }
}

#[test]
fn a_packed_file_is_called_that() {
    let cluster = only(1, json!({}));
    Desk::new(&cluster, b"\x1f\x8b\x08\0").refuses(&[], "jobs.csv is not text, but compressed; unpack it with gunzip");
    Desk::new(&cluster, b"PK\x03\x04\x14\0").refuses(&[], "a workbook or a zip archive; save it as CSV");
}

#[test]
fn a_report_opens_with_who_gains_and_who_loses() {
    let cluster = |[a, b, c]: [u32; 3]| {
        flavor()
            + &queue("a", a, json!({}))
            + &queue("b", b, json!({}))
            + &queue("c", c, json!({}))
            + &queue("d", 1, json!({}))
    };
    let jobs = trace(&[
        "j,a,0,1h,2,0,1,",
        "k,a,0,1h,2,0,1,",
        "l,b,0,1h,1,0,1,",
        "m,b,0,1h,1,0,1,",
        "n,c,0,1,1,0,2,",
        "o,d,0,1,1,0,1,",
    ]);
    let desk = Desk::new(&cluster([2, 2, 1]), jobs).with("new.yaml", cluster([4, 1, 2]));
    desk.text(&["--compare=new.yaml", "--report=out.html"]);
    let page = desk.read("out.html");
    let words = page.split_once("</h1>").unwrap().1.split('<').filter_map(|part| Some(part.split_once('>')?.1));
    let text = words.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    assert!(text.starts_with("new.yaml is better for 2 queues, worse for 1, and about equal for 1"), "{text}");
    mentions(
        &text,
        "b queues.yaml 30m00s less delay (−100%) 0s 30m00s c new.yaml 1 more job can run - 0s \
         a new.yaml 30m00s less delay (−100%) 30m00s 0s d about equal 0s 0s",
    );
}

#[test]
fn output_grows_with_the_number_of_queues_and_flavors() {
    let sizes = |count: usize| {
        let each = (0..count).map(|at| {
            let name = format!("q{at:03}");
            (flavor() + &queue(&name, 1, json!({"cohortName": "all"})))
                .replace("name: default", &format!("name: {name}"))
        });
        let rows = Vec::from_iter((0..count).map(|at| format!("j,q{at:03},0,9,1,0,1,\nk,q{at:03},0,9,1,0,999,")));
        let desk = Desk::new(&each.collect::<String>(), trace(&[&rows.join("\n")]));
        let table = desk.text(&["--compare=queues.yaml", "--report=out.html"]);
        [table.len(), desk.text(&["-o=json"]).len(), desk.read("out.html").len()]
    };
    let (few, many) = (sizes(20), sizes(80));
    assert!(few.iter().zip(many).all(|(few, many)| many < 5 * few), "{few:?} against {many:?}");
}
