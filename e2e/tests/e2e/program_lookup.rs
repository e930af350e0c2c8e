//! How the control plane's programs are found or installed, against a mirror on loopback.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use axum::{Router, http::Uri};
use muster_e2e::{programs, runtime};
use tempfile::TempDir;
use tokio::{net::TcpListener, task::JoinSet};

use crate::support::assert_mentions;

const TOOLS: &str = "awk bash chmod curl gzip ln mkdir mktemp rm sha256sum tar uname";

/// Stand-ins for the releases, with checksums in the formats that the real ones are published in.
const PUBLISH: &str = r#"
for name in kube-apiserver kube-controller-manager kube-scheduler kubectl; do
  echo "$name" >"$name"
  sha256sum "$name" | awk '{ printf "%s", $1 }' >"$name.sha256"
done
for arch in amd64 arm64; do
  name=etcd-v3.6.5-linux-$arch
  mkdir "$name"
  echo etcd >"$name/etcd"
  chmod +x "$name/etcd"
  tar -czf "$name.tar.gz" "$name"
  name=helm-v4.2.0-linux-$arch.tar.gz
  mkdir "linux-$arch"
  echo helm >"linux-$arch/helm"
  chmod +x "linux-$arch/helm"
  tar -czf "$name" "linux-$arch"
  sha256sum "$name" >"$name.sha256sum"
done
sha256sum *.tar.gz >SHA256SUMS
"#;

/// A machine with ordinary tools, no conda and no Kubernetes.
struct Machine {
    root: TempDir,
    mirror: String,
    _server: JoinSet<std::io::Result<()>>,
}

impl Machine {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [path, releases] = ["path", "releases"].map(|name| root.path().join(name));
        for directory in [&path, &releases] {
            fs::create_dir(directory).unwrap();
        }
        let real_path = env::var_os("PATH").unwrap();
        for tool in TOOLS.split(' ') {
            let place = env::split_paths(&real_path).map(|dir| dir.join(tool)).find(|place| place.exists());
            symlink(place.expect(tool), path.join(tool)).unwrap();
        }
        assert!(Command::new("sh").args(["-ec", PUBLISH]).current_dir(&releases).status().unwrap().success());

        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let mirror = format!("http://{}", listener.local_addr().unwrap());
        let files = Router::new().fallback(move |uri: Uri| async move {
            let name = Path::new(uri.path()).file_name().unwrap_or_default();
            fs::read(releases.join(name)).map_err(|_| http::StatusCode::NOT_FOUND)
        });
        let mut _server = JoinSet::new();
        _server.spawn_on(axum::serve(listener, files).into_future(), runtime().handle());
        Self { root, mirror, _server }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    fn put_program(&self, relative: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, relative).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn look_up(&self) -> Result<Vec<String>, String> {
        self.look_up_with(&[])
    }

    /// The contents of each program that the script names, or else its complaint.
    fn look_up_with(&self, arguments: &[&str]) -> Result<Vec<String>, String> {
        let output = Command::new(programs::script())
            .args(arguments)
            .env_clear()
            .env("PATH", self.path("path"))
            .env("KUBEBUILDER_ASSETS", self.path("assets"))
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("MUSTER_KUBERNETES_URL", &self.mirror)
            .env("MUSTER_ETCD_URL", &self.mirror)
            .env("MUSTER_HELM_URL", &self.mirror)
            .output()
            .unwrap();
        if !output.status.success() {
            return Err(String::from_utf8(output.stderr).unwrap());
        }
        let contents = |line: &str| fs::read_to_string(line.split_once('=').unwrap().1).unwrap().trim().into();
        Ok(String::from_utf8(output.stdout).unwrap().lines().map(contents).collect())
    }
}

#[test]
fn releases_are_downloaded_once() {
    let machine = Machine::new();
    let all = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
    assert_eq!(machine.look_up().unwrap(), all);

    fs::remove_dir_all(machine.path("releases")).unwrap();
    assert_eq!(machine.look_up().unwrap(), all);
}

#[test]
fn a_download_that_fails_its_checksum_installs_nothing() {
    for (file, named) in [("kube-scheduler", "kube-scheduler"), ("SHA256SUMS", "etcd")] {
        let machine = Machine::new();
        fs::write(machine.path("releases").join(file), "damaged").unwrap();

        let complaint = machine.look_up().unwrap_err();
        assert_mentions(&complaint, named);
        assert_mentions(&complaint, "checksum");
        assert_eq!(fs::read_dir(machine.path("cache/muster")).unwrap().count(), 0);
    }
}

#[test]
fn assets_come_before_the_path_and_nothing_is_installed_without_need() {
    let machine = Machine::new();
    let chosen =
        ["assets/etcd", "assets/kube-apiserver", "path/kube-controller-manager", "path/kube-scheduler", "path/kubectl"];
    for program in chosen.iter().chain(&["path/etcd"]) {
        machine.put_program(program);
    }
    assert_eq!(machine.look_up().unwrap(), chosen);
    assert!(!machine.path("cache").exists());
}

#[test]
fn kubectl_matches_the_api_server_where_it_can() {
    let machine = Machine::new();
    machine.put_program("path/kubectl");
    assert_eq!(machine.look_up().unwrap().last().unwrap(), "kubectl");
}

#[test]
fn helm_is_installed_unless_the_path_has_version_4() {
    let machine = Machine::new();
    machine.put_program("path/helm");
    for (version, installed) in [("v3.19.0", true), ("v4.1.0", false)] {
        let own = format!("#!/bin/sh\necho {version}");
        fs::write(machine.path("path/helm"), &own).unwrap();
        assert_eq!(machine.look_up_with(&["helm"]).unwrap(), [if installed { "helm" } else { &own }]);
    }
}
