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
}

impl Page {
    fn serve(story: &Story, desk: &Desk) -> Self {
        let child = desk.muster(&format!("ui --port 0 -n {}", story.namespace)).stdout(Stdio::piped()).spawn().unwrap();
        let mut page = Self { child, address: String::new(), token: String::new() };
        let greeting = BufReader::new(page.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        page.address = greeting.split('/').nth(2).unwrap().into();
        page.token = greeting.split('/').nth(3).unwrap().into();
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
    let shows = |browser: &mut Browser, id: &str, text: &str| {
        browser.until(&format!("document.getElementById('{id}').textContent.includes({})", json!(text))).unwrap();
    };
    let click = |browser: &mut Browser, selector: &str| {
        browser
            .until(&format!(
                "document.querySelector(`{selector}`)?.dispatchEvent(new Event('click', {{bubbles: true}}))"
            ))
            .unwrap();
    };
    click(&mut browser, &format!("[data-node='ClusterQueue/{}']", main.name));
    shows(&mut browser, "charted", &main.name);
    browser.until("document.querySelector('#chart path').getBBox().height > 50").unwrap();
    let bar = "document.querySelector('#tree .chosen rect.used')?.getAttribute('width')";
    assert_eq!(browser.until(bar).unwrap(), "75%");
    shows(&mut browser, "gangs", "0 of 2 fit");
    shows(&mut browser, "preemptions", "Preempted by job/high");
    click(&mut browser, "[data-work*='low']");
    shows(&mut browser, "waiting", "its priority is not lower");

    click(&mut browser, "[data-work*='odd']");
    browser.until(&format!("document.querySelector('.detail')?.textContent.includes({})", json!(markup))).unwrap();
    assert_eq!(browser.eval("document.querySelectorAll('main img, main script').length").unwrap(), 0);

    high.finish();
    shows(&mut browser, "gangs", "2 of 2 run");
    browser.resize(400, 800).unwrap();
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth").unwrap(), true);
    assert!(browser.requests().iter().all(|url| url.starts_with(&origin)), "{:?}", browser.requests());
    assert_eq!(browser.errors(), Vec::<&Value>::new());
}
