//! The live page: whom it answers, and what Chromium draws.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Stdio},
};

use muster_e2e::Browser;

use super::*;

/// A running `muster ui` for the story's namespace.
struct Page {
    child: Child,
    address: String,
    token: String,
    url: String,
}

impl Page {
    fn serve(story: &Story, desk: &Desk) -> Self {
        Self::with(story, desk, &[])
    }

    fn with(story: &Story, desk: &Desk, words: &[&str]) -> Self {
        let mut command = desk.muster(&format!("ui --port 0 -n {}", story.namespace));
        let child = command.args(words).stdout(Stdio::piped()).spawn().unwrap();
        let mut page = Self { child, address: String::new(), token: String::new(), url: String::new() };
        let greeting = BufReader::new(page.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        page.address = greeting.split('/').nth(2).unwrap().into();
        page.token = greeting.split('/').nth(3).unwrap().into();
        page.url = greeting.split(' ').find(|word| word.starts_with("http")).unwrap().into();
        page
    }

    /// The whole reply, with its status line and headers.
    fn ask(&self, request: &str, host: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream
            .write_all(format!("{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())
            .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn it_only_reads_and_answers_only_to_local_names_and_its_token() {
    let story = Story::real();
    story.submit(job("train", 1, pod(1))).workload().waits_for("Misconfigured");
    let desk = Desk::of_admin(&story);
    let page = Page::serve(&story, &desk);
    assert!(page.address.starts_with("127.0.0.1:"), "{}", page.address);
    let (index, board) = (format!("GET /{}/", page.token), format!("GET /{}/data/board", page.token));
    for host in [&page.address, "localhost:9000"] {
        assert_says(&page.ask(&board, host), &["200 OK", "default-src 'none'", r#""name":"job/train""#]);
    }
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:8090", "example.com@localhost", ""] {
        for request in [&index, &board] {
            let reply = page.ask(request, host);
            assert!(reply.starts_with("HTTP/1.1 403") && !reply.contains("train"), "{host:?} got {reply}");
        }
    }
    let anothers = Page::serve(&story, &desk).token.clone();
    for path in ["/".into(), "/data/board".into(), "//data/board".into(), format!("/{anothers}/data/board")] {
        let reply = page.ask(&format!("GET {path}"), &page.address);
        assert!(reply.starts_with("HTTP/1.1 403") && !reply.contains("train"), "{path} got {reply}");
    }
    assert!(page.ask(&board.replace("GET", "POST"), &page.address).starts_with("HTTP/1.1 405"));
}

#[test]
#[ignore = "needs Chromium: make test-browser"]
fn it_draws_follows_the_cluster_and_shows_markup_as_text() {
    let story = Story::real();
    let main = story.open(queue("main", 4).preempting());
    story.create(story.budget("main", "100").spec(json!({"period": "Monthly"}))).reaches("Valid=True");
    let low = story.run(gang("low", 2, pod(2)).priority("low"), 2);
    let high = story.run(job("high", 1, pod(3)).priority("high"), 1);
    low.workload().waits_for("WaitingForQuota");
    let markup = "<img src=x onerror=alert(1)></td><script>alert(2)</script>";

    let odd = story.create(workload("odd", 1, pod(1).requesting(json!({markup: "1"}))));
    odd.reaches("QuotaReserved=False");

    let desk = Desk::of_admin(&story);
    let (page, mut browser) = (Page::serve(&story, &desk), Browser::start(1280, 900).unwrap());
    let origin = format!("http://{}/{}/", page.address, page.token);
    browser.open(&origin).unwrap();
    click(&mut browser, &format!("[data-node='ClusterQueue/{}']", main.name));
    shows(&mut browser, "charted", &main.name);
    browser.until("document.querySelector('#chart path').getBBox().height > 50").unwrap();
    let bar = "document.querySelector('#tree .chosen rect.used')?.getAttribute('width')";
    assert_eq!(browser.until(bar).unwrap(), "75%");
    shows(&mut browser, "burns", "100 hours of cpu");
    shows(&mut browser, "gangs", "0 of 2 fit");
    shows(&mut browser, "preemptions", "Preempted by job/high");
    click(&mut browser, "[data-work*='low']");
    shows(&mut browser, "waiting", "its priority is not lower");

    click(&mut browser, "[data-work*='odd']");
    browser.until(&format!("document.querySelector('.detail')?.textContent.includes({})", json!(markup))).unwrap();
    assert_eq!(browser.eval("document.querySelectorAll('main img, main script').length").unwrap(), 0);

    high.finish();
    shows(&mut browser, "gangs", "2 of 2 run");
    shows(&mut browser, "running", "podgroup/low");
    shows(&mut browser, "ended", "job/high");
    browser.resize(400, 800).unwrap();
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth").unwrap(), true);
    assert!(browser.requests().iter().all(|url| url.starts_with(&origin)), "{:?}", browser.requests());
    assert_eq!(browser.errors(), Vec::<&Value>::new());
}

#[track_caller]
fn shows(browser: &mut Browser, id: &str, text: &str) {
    browser.until(&format!("document.getElementById('{id}').textContent.includes({})", json!(text))).unwrap();
}

fn click(browser: &mut Browser, selector: &str) {
    let event = "new Event('click', {bubbles: true})";
    browser.until(&format!("document.querySelector(`{selector}`)?.dispatchEvent({event})")).unwrap();
}

fn enter(browser: &mut Browser, id: &str, text: &str) {
    let set = format!("Object.assign(document.getElementById('{id}'), {{value: {}}})", json!(text));
    browser.eval(&format!("{set}.dispatchEvent(new Event('input'))")).unwrap();
}

fn press(browser: &mut Browser, key: &str, code: u32) {
    let text = if key == "Enter" { "\r" } else { "" };
    for kind in ["keyDown", "keyUp"] {
        let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
        browser.call("Input.dispatchKeyEvent", event).unwrap();
    }
}

#[test]
#[ignore = "needs Chromium: make test-browser"]
fn the_map_shows_who_holds_what_and_is_worked_from_the_keyboard() {
    let story = Story::real();
    story.open(story.racks("a1 a2 b1 b2 c1").preempting());
    story.add_nodes(&[story.racked("c2", 4).cordoned()]);
    story.run(job("steady", 1, pod(2).at("b1")).priority("high"), 1);
    story
        .submit(job("late", 1, pod(4).at("c1").never_scheduled()).priority("high"))
        .workload()
        .reaches("Admitted=True");
    let markup = "<img src=x onerror=alert(1)>";
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Odd", "name": markup, "uid": "1", "controller": true});
    story
        .create(workload("odd", 1, pod(1).at("b1")).with(json!({"metadata": {"ownerReferences": [owner]}})))
        .reaches("Admitted=True");
    let low = story.run(job("low", 1, pod(1).at("a1").lingering()).priority("low"), 1);
    story.submit(job("train", 2, pod(4).within(RACK)).priority("high"));
    low.drains(1);
    story.submit(job("next", 2, pod(4).within(RACK)).priority("low")).workload().waits_for("WaitingForNodes");

    let desk = Desk::of_admin(&story);
    let (page, mut browser) = (Page::serve(&story, &desk), Browser::start(1280, 900).unwrap());
    browser.open(&format!("http://{}/{}/", page.address, page.token)).unwrap();
    shows(&mut browser, "flavor", &story.global("racks"));
    enter(&mut browser, "flavor", &story.global("racks"));
    shows(&mut browser, "map-sums", "0 of 3 example.com/rack domains wholly free, 1 of 6 nodes free, 1 failed");
    let tiles = "[...document.querySelectorAll('[data-tile]')]";
    let labels = json!([
        "east/a: 0 of 2 nodes free, 1 with stopping work, 2 with claimed work",
        "east/b: 1 of 2 nodes free, 1 with running work, 1 with expected work",
        "west/c: 0 of 2 nodes free, 1 with expected work, 1 failed",
    ]);
    assert_eq!(browser.eval(&format!("{tiles}.map(it => it.ariaLabel)")).unwrap(), labels);
    assert_eq!(browser.eval("document.querySelector('#tiles .running').getBBox().height").unwrap(), 5);

    browser.eval("document.getElementById('find').focus()").unwrap();
    for (key, code) in [("Tab", 9), ("ArrowRight", 39), ("Enter", 13)] {
        press(&mut browser, key, code);
    }
    shows(&mut browser, "rack", "running 1 pod, 2 cpu");
    shows(&mut browser, "rack", markup);
    assert_eq!(browser.eval("document.querySelectorAll('main img').length").unwrap(), 0);
    for (key, code) in [("Tab", 9), ("Enter", 13)] {
        press(&mut browser, key, code);
    }
    shows(&mut browser, "rack", "1 pod in example.com/rack east/b");
    browser.resize(400, 800).unwrap();
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth").unwrap(), true);

    enter(&mut browser, "find", "job/train");
    browser.until(&format!("{tiles}.map(it => it.textContent).join() == 'east/a'")).unwrap();
    click(&mut browser, "#waiting [data-work*='next']");
    shows(&mut browser, "waiting", "Add nodes of flavor");
    assert_eq!(browser.errors(), Vec::<&Value>::new());
}

#[test]
#[ignore = "needs Chromium: make test-browser"]
fn a_view_has_an_address_and_the_open_row_follows_its_work() {
    let story = Story::real();
    let main = story.open(queue("main", 1));
    let first = story.run(job("first", 1, pod(1)), 1);
    let train = story.submit(job("train", 1, pod(1)));
    train.workload().waits_for("WaitingForQuota");
    let desk = Desk::of_admin(&story);
    let (page, mut browser) = (Page::serve(&story, &desk), Browser::start(390, 800).unwrap());
    browser.open(&page.url).unwrap();
    click(&mut browser, &format!("[data-node='ClusterQueue/{}']", main.name));
    browser
        .until(
            "document.querySelector('#waiting button')?.focus() ?? document.activeElement.closest('#waiting') != null",
        )
        .unwrap();
    press(&mut browser, "Enter", 13);
    shows(&mut browser, "waiting", "kubectl patch clusterqueue");
    let fits = "[...document.querySelectorAll('#work *, #tree *')].every(it => it.getBoundingClientRect().right <= innerWidth)";
    assert_eq!(browser.eval(fits).unwrap(), true);

    let ahead = |at| story.create(workload(&format!("ahead-{at}"), 1, pod(2)).spec(json!({"priority": 9})));
    let _all = Vec::from_iter((0..30).map(ahead));
    shows(&mut browser, "waiting-pager", "1–25 of 31");
    shows(&mut browser, "waiting", "from another page");
    first.finish();
    shows(&mut browser, "running", "job/train");
    browser
        .until("document.querySelector('#running .detail') && document.activeElement.textContent.includes('job/train')")
        .unwrap();

    enter(&mut browser, "filter", &format!("{}/train", story.namespace));
    shows(&mut browser, "waiting", "None here");
    let address = browser.eval("location.href").unwrap();
    let colleagues = Page::with(&story, &desk, &[address.as_str().unwrap()]);
    browser.open(&colleagues.url).unwrap();
    shows(&mut browser, "work-title", &main.name);
    browser.until("document.querySelector('#running .detail dl') && filter.value.endsWith('/train') && true").unwrap();
    assert_eq!(browser.errors(), Vec::<&Value>::new());
    drop(colleagues);
    shows(&mut browser, "stale", "muster ui does not answer");
}

#[test]
#[ignore = "needs Chromium: make test-browser"]
fn the_page_says_when_muster_is_down_and_when_the_api_server_has_frozen() {
    let story = Story::real_alone();
    let desk = Desk::of_admin(&story);
    let (page, mut browser) = (Page::serve(&story, &desk), Browser::start(1280, 900).unwrap());
    browser.open(&format!("{}#node=ClusterQueue/gone", page.url)).unwrap();
    shows(&mut browser, "notes", "ClusterQueue gone does not exist");
    story.kill_muster();
    shows(&mut browser, "outage", "No leader is deciding");
    let signal = |name: &str| desk.paste(&format!("kill -{name} {}", server().process_ids()[0]));
    signal("STOP");
    let stale = browser.until("document.querySelector('.dot.lost') && stale.textContent");
    signal("CONT");
    assert_mentions(stale.unwrap().as_str().unwrap(), "the API server does not answer");
    browser.until("!stale.textContent").unwrap();
}
