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

/// What `status` complains of with these flags and this kubeconfig, if anything.
fn complaint(kubeconfig: &Value, flags: &[&str]) -> Option<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, kubeconfig.to_string()).unwrap();
    let output = muster(flags).arg("status").env_clear().env("KUBECONFIG", file.path()).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
}

#[test]
fn kubectls_flags_win_over_the_kubeconfig_or_stand_in_for_it() {
    let good: Value = serde_json::from_slice(&fs::read(server().kubeconfig()).unwrap()).unwrap();
    let [url, authority] =
        ["server", "certificate-authority"].map(|it| good["clusters"][0]["cluster"][it].as_str().unwrap());
    let token = good.text("/users/0/user/token");
    let refused = |config: &Value, flags: &[&str], why: &str| assert_mentions(&complaint(config, flags).unwrap(), why);

    let none = json!({"apiVersion": "v1", "kind": "Config"});
    assert_eq!(complaint(&none, &["-s", url, "--certificate-authority", authority, "--token", token]), None);
    assert_eq!(complaint(&none, &["--server", url, "--insecure-skip-tls-verify", "--token", token]), None);
    refused(&none, &["--server", url, "--insecure-skip-tls-verify=false", "--token", token], "cannot");

    let mut other = good.clone();
    other["users"].as_array_mut().unwrap().extend([
        json!({"name": "stale", "user": {"token": "stale"}}),
        json!({"name": "plugin", "user": {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}}}),
    ]);
    let misnamed = json!({"server": url, "certificate-authority": authority, "tls-server-name": "other.invalid"});
    other["clusters"].as_array_mut().unwrap().push(json!({"name": "misnamed", "cluster": misnamed}));
    refused(&other, &["--user=stale"], "does not accept the credentials");
    refused(&other, &["--cluster=misnamed"], "other.invalid");
    refused(&other, &["--user=absent"], "no user \"absent\"");
    refused(&other, &["--cluster=absent"], "no cluster \"absent\"");
    refused(&other, &["--context=absent"], "no context \"absent\"");
    for flags in [
        &["--user=plugin", "--token", token][..],
        &["--user=stale", "--user=admin", "--context=", "--request-timeout=1m", "--cache-dir=/nowhere"],
        &["--cluster=misnamed", "--tls-server-name=kubernetes"],
        &["--cluster=misnamed", "--server", url],
        &["--as=nobody", "--as-uid=1", "--as-group=others", "--as-group=system:masters"],
    ] {
        assert_eq!(complaint(&other, flags), None, "{flags:?}");
    }
    refused(&good, &["--as=nobody"], "you may not list workloads");
    refused(&good, &["--as-group=system:masters"], "need --as");

    let mut export = muster(&["export", "--cluster=local"]);
    let output = export.env("KUBECONFIG", server().kubeconfig()).output().unwrap();
    assert_mentions(&String::from_utf8(output.stderr).unwrap(), "pass --kubeconfig-cluster local");
}

#[test]
fn a_server_without_tls_is_sent_no_credentials_and_a_silent_one_is_given_up() {
    let good: Value = serde_json::from_slice(&fs::read(server().kubeconfig()).unwrap()).unwrap();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let complaint = complaint(&good, &["-s", &address, "--as=ann", "--request-timeout=1s"]).unwrap();
    assert_mentions(&complaint, "no answer within the --request-timeout of 1s");
    let head = io::read_to_string(listener.accept().unwrap().0).unwrap().to_lowercase();
    assert!(head.contains("impersonate-user: ann") && !head.contains("authorization"), "{head}");
}
