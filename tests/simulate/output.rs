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
