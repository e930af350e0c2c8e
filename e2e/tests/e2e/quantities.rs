//! Muster's reading of quantities against the API server's, on seeded strings.
//!
//! The server's is what a dry run makes of a pod. Muster's is what it lists as a waiting Workload's requests.

use std::collections::BTreeSet;

use crate::support::*;

const POD_SETS: usize = 18;

/// Mostly well formed, with one character in some replaced.
fn spelling(rng: &mut fastrand::Rng) -> String {
    let mut digits = |most| (0..rng.usize(..=most) * rng.usize(1..3)).map(|_| rng.digit(10)).collect::<String>();
    let (whole, fraction) = (digits(7), digits(6));
    let suffixes = "n u m m k M G T P E Ki Mi Gi Ti Pi Ei e3 E-2 e+7 e-12 e0 e19 K ki GB e i".split(' ');
    let suffix = rng.choice(suffixes.chain([""; 6]).collect::<Vec<_>>()).unwrap();
    let sign = rng.choice(["", "", "", "", "", "", "+", "-", " "]).unwrap();
    let point = if rng.bool() { format!(".{fraction}") } else { String::new() };
    let mut text = format!("{sign}{whole}{point}{suffix}");
    if rng.u8(..6) == 0 && !text.is_empty() {
        let at = rng.usize(..text.len());
        // Not an `e`: a long exponent would keep the API server busy for minutes.
        text.replace_range(at..=at, rng.choice([".", "-", "+", " ", "\t", "_", ",", "x", "i", "M"]).unwrap());
    }
    text
}

/// Of a string that the server accepts: whether it is one of the two sorts that Muster refuses all the same.
fn is_too_much_or_nothing(text: &str) -> bool {
    let text = text.trim();
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match suffix {
        "n" => 1e-9,
        "u" => 1e-6,
        _ if text.parse::<f64>().is_ok() => format!("1{suffix}").parse().unwrap(),
        _ => millis(&json!(format!("1{suffix}"))) as f64 / 1e3,
    };
    !number.parse::<f64>().is_ok_and(|number| number * factor < 2_f64.powi(63))
}

#[test]
fn muster_reads_a_quantity_as_the_api_server_does_or_refuses_it() {
    let story = Story::real().without_webhook();
    story.open(queue("main", 0));
    let asking = |text: &str| pod(0).requesting(json!({"cpu": text}));
    let cases = std::env::var("FUZZ_CASES").map_or(200, |cases| cases.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(6);
    let edges = ["", ".", "Gi", "-0", "-0.0000000001", "0.0000000001Ki", "8Ei", "7.999Ei", "1000E", "1e+-3", "1E3"];
    let texts: BTreeSet<String> = (0..cases).map(|_| spelling(&mut rng)).chain(edges.map(String::from)).collect();

    let (mut agreed, mut refused, mut by_both) = (Vec::new(), Vec::new(), 0);
    for text in texts {
        match story.all(POD).dry_run(bare("probe", asking(&text)).body) {
            Ok(_) if is_too_much_or_nothing(&text) => refused.push(text),
            Ok(stored) => {
                let canonical = stored.text("/spec/containers/0/resources/requests/cpu");
                agreed.extend([text.as_str(), canonical].map(|text| (text.to_owned(), millis(&json!(canonical)))));
            }
            Err(error) => {
                assert!(error.to_string().contains("quantit") || error.to_string().contains("cpu"), "{error}");
                by_both += 1;
                refused.push(text);
            }
        }
    }
    println!("{} read alike, {by_both} refused by both, {} by Muster alone", agreed.len() / 2, refused.len() - by_both);
    assert!(agreed.len() > 100 && by_both > 30, "the strings are too one-sided");

    let create = |name: String, texts: Vec<&String>| {
        let set = |(n, text): (usize, &String)| json!({"name": format!("s{n}"), "template": asking(text).0});
        let sets: Vec<Value> = texts.into_iter().enumerate().map(set).collect();
        story.create(manifest(WORKLOAD, &name).spec(json!({"queueName": "main", "podSets": sets})))
    };
    let one_cpu = "1".to_owned();
    for (n, chunk) in agreed.chunks(POD_SETS - 1).enumerate() {
        // The last pod set makes sure that it waits.
        let workload = create(format!("good-{n}"), chunk.iter().map(|(text, _)| text).chain([&one_cpu]).collect());
        let workload = workload.reaches("QuotaReserved=False");
        assert!(workload.shows("QuotaReserved=False/ExceedsMaxQuota"), "{}", workload.message("QuotaReserved"));
        for (at, (text, expected)) in chunk.iter().enumerate() {
            assert_eq!(
                millis(workload.at(&format!("/status/resourceRequests/{at}/resources/cpu"))),
                *expected,
                "{text:?}"
            );
        }
    }
    let bad: Vec<_> =
        refused.iter().enumerate().map(|(n, text)| create(format!("bad-{n}"), vec![text, &one_cpu])).collect();
    for (workload, text) in bad.iter().zip(&refused) {
        assert_mentions(workload.reaches("QuotaReserved=False").message("QuotaReserved"), &format!("cpu: {text:?} "));
    }
}
