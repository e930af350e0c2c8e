//! Commands find the cluster as kubectl does.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use super::*;

/// A proxy that takes every tunnel to this test's API server, and reports the head of each request.
fn proxy(to: String) -> (String, mpsc::Receiver<String>) {
    let (listener, (report, heads)) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut caller in listener.incoming().map(Result::unwrap) {
            let head = BufReader::new(&caller).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            report.send(Vec::from_iter(head).join("\n")).unwrap();
            caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&to).unwrap();
            let back = (server.try_clone().unwrap(), caller.try_clone().unwrap());
            for (mut from, mut to) in [(caller, server), back] {
                thread::spawn(move || {
                    _ = io::copy(&mut from, &mut to);
                    _ = to.shutdown(std::net::Shutdown::Both);
                });
            }
        }
    });
    (address, heads)
}

#[test]
fn a_proxy_is_used_where_kubectl_uses_it_and_a_missing_kubeconfig_is_passed_over() {
    let config: Value = serde_json::from_slice(&fs::read(server().kubeconfig()).unwrap()).unwrap();
    let (proxy, heads) = proxy(config.text("/clusters/0/cluster/server").trim_start_matches("https://").into());
    let (url, directory) = (format!("http://me:secret@{proxy}"), tempfile::tempdir().unwrap());
    let [missing, file] = ["missing", "config"].map(|name| directory.path().join(name));
    // What the proxy was asked, for the operator's way to connect and for that of the other commands.
    let tunnels = |cluster: Value, variables: &[(&str, &str)]| {
        let mut config = config.clone();
        json_patch::merge(&mut config["clusters"][0]["cluster"], &cluster);
        fs::write(&file, config.to_string()).unwrap();
        [["clean-up", "--dry-run"], ["status", "-ndefault"]].map(|line| {
            let mut command = muster(&line);
            command.env_clear().env("KUBECONFIG", std::env::join_paths([&missing, &file]).unwrap());
            let output = command.envs(variables.iter().copied()).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Vec::from_iter(heads.try_iter()).join("\n")
        })
    };

    assert_eq!(tunnels(json!({}), &[("HTTPS_PROXY", &url), ("NO_PROXY", "127.0.0.1,")]), ["", ""]);
    let remote = json!({"server": "https://api.invalid:6443", "tls-server-name": "kubernetes"});
    for heads in tunnels(remote, &[("HTTPS_PROXY", &url), ("NO_PROXY", "other.invalid")]) {
        assert_mentions(&heads, "CONNECT api.invalid:6443 ");
        assert_mentions(&heads, "Proxy-Authorization: Basic bWU6c2VjcmV0");
    }
    for heads in tunnels(json!({"proxy-url": url}), &[("NO_PROXY", "*")]) {
        assert_mentions(&heads, "CONNECT 127.0.0.1:");
    }
}
