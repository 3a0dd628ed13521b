//! A real API server with no node. In place of a kubelet, [`Kubernetes::pod`] runs a container as a plain process.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use gapless_tests::{Process, free_port, gapless, root, run, tool, until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::program;

pub(super) const NAMESPACE: &str = "telemetry";

/// Other projects' kinds. Their own schemas are not here, so only that they are well formed is checked.
const OPERATORS_KINDS: [(&str, &str, &str); 4] = [
    ("keda.sh", "v1alpha1", "ScaledObject"),
    ("keda.sh", "v1alpha1", "TriggerAuthentication"),
    ("monitoring.coreos.com", "v1", "ServiceMonitor"),
    ("monitoring.coreos.com", "v1", "PrometheusRule"),
];

pub(super) struct Kubernetes {
    _servers: [Process; 2],
    directory: TempDir,
    tools: PathBuf,
}

/// A container's command, and the port here for each of its named ports.
pub(super) struct Pod {
    pub(super) command: Command,
    pub(super) ports: BTreeMap<String, u16>,
}

/// Where the namespace's objects of a kind are. `group` is empty for the core's.
pub(super) fn path(group: &str, plural: &str) -> String {
    let api = if group.is_empty() { "api/v1".into() } else { format!("apis/{group}") };
    format!("/{api}/namespaces/{NAMESPACE}/{plural}")
}

pub(super) fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

impl Kubernetes {
    /// With a namespace at the restricted level.
    pub(super) async fn start() -> Option<Self> {
        let (mut etcd, mut api) = (program("kubernetes", "etcd")?, program("kubernetes", "kube-apiserver")?);
        program("kubernetes", "helm").and(program("kubernetes", "kubectl"))?;
        let (directory, token, port) = (tempfile::tempdir().unwrap(), fastrand::u128(..).to_string(), free_port());
        let [client, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let url = format!("https://127.0.0.1:{port}");
        let config = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test", "namespace": NAMESPACE } }],
            "clusters": [{ "name": "test", "cluster": { "server": url, "certificate-authority": "apiserver.crt" } }],
            "users": [{ "name": "test", "user": { "token": token } }],
        });
        std::fs::write(directory.path().join("config"), config.to_string()).unwrap();
        std::fs::write(directory.path().join("tokens"), format!("{token},test,1,system:masters")).unwrap();
        run(Command::new("openssl").args(["genrsa", "-out", "accounts.key", "2048"]).current_dir(&directory), "")
            .exited(0);
        let flags = format!("--listen-client-urls={client} --advertise-client-urls={client} --listen-peer-urls={peer}");
        etcd.args(flags.split(' ')).current_dir(&directory);
        // Its watch cache needs a newer etcd than there is to fetch.
        let flags = format!(
            "--etcd-servers={client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
             --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens --authorization-mode=RBAC
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
             --service-account-issuer={url} --service-cluster-ip-range=10.0.0.0/24 --watch-cache=false"
        );
        api.args(flags.split_whitespace()).current_dir(&directory);
        let cluster = Self {
            _servers: [etcd, api].map(|server| Process::start(server, 0)),
            directory,
            tools: tool("kubernetes/env/bin"),
        };
        until("the API server is ready", async || cluster.get("/readyz")).await;

        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        cluster.create("/api/v1/namespaces", &json!({ "metadata": { "name": NAMESPACE, "labels": labels } }));
        cluster.create(&path("", "serviceaccounts"), &json!({ "metadata": { "name": "default" } }));
        for (group, version, kind) in OPERATORS_KINDS {
            let plural = kind.to_lowercase() + "s";
            let schema =
                json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
            let spec = json!({
                "group": group, "scope": "Namespaced", "names": { "kind": kind, "plural": plural },
                "versions": [{ "name": version, "served": true, "storage": true, "schema": schema }],
            });
            let definition = json!({ "metadata": { "name": format!("{plural}.{group}") }, "spec": spec });
            cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
            let lists = async || cluster.get(&format!("/apis/{group}/{version}"))?.to_string().find(kind);
            until("the kind is served", lists).await;
        }
        Some(cluster)
    }

    /// What `kubectl` prints, as JSON, or its complaint.
    pub(super) fn kubectl(&self, arguments: &str, input: &Value) -> Result<Value, String> {
        match run(&mut self.shell(&format!("set -f; exec kubectl {arguments}"), root()), input.to_string()) {
            done if done.status == Some(0) => Ok(serde_json::from_str(&done.stdout).unwrap_or_default()),
            refused => Err(refused.stderr),
        }
    }

    pub(super) fn get(&self, path: &str) -> Option<Value> {
        self.kubectl(&format!("get --raw {path}"), &Value::Null).ok()
    }

    pub(super) fn create(&self, path: &str, object: &Value) {
        self.kubectl(&format!("create --raw {path} -f -"), object).unwrap();
    }

    /// Whether a pod of this template would be let in.
    pub(super) fn admits(&self, template: &Value) -> Result<Value, String> {
        let pod = json!({ "metadata": { "name": "trial" }, "spec": template["spec"] });
        self.kubectl(&format!("create --raw {} -f -", path("", "pods?dryRun=All")), &pod)
    }

    /// `helm`, in the project's directory.
    pub(super) fn helm(&self, line: &str) -> Command {
        self.shell(&format!("set -f; exec helm {}", line.replace('\n', " ")), root())
    }

    /// A script that has `gapless`, and `helm` and `kubectl` aimed at this server and no other.
    pub(super) fn shell(&self, script: &str, directory: &Path) -> Command {
        let ours = Path::new(gapless(&[]).get_program()).parent().unwrap().to_owned();
        let path = format!("{}:{}:{}", ours.display(), self.tools.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(directory).env_clear().env("PATH", path);
        shell.env("HOME", self.directory.path()).env("KUBECONFIG", self.directory.path().join("config"));
        shell
    }

    /// The container's own arguments, variables and files, with its mount and its ports moved to free places here.
    pub(super) fn pod(&self, template: &Value) -> Pod {
        self.admits(template).unwrap();
        let container = &template["spec"]["containers"][0];
        let mount = self.mount(&template["spec"]["volumes"][0]["projected"]);
        let moved: Vec<_> = each(&container["ports"]).map(|port| (port, free_port())).collect();
        let mut command = gapless(&each(&container["args"]).map(text).collect::<Vec<_>>());
        command.env_clear().current_dir("/");
        for variable in each(&container["env"]) {
            let mut value = match &variable["valueFrom"]["secretKeyRef"] {
                Value::Null => text(&variable["value"]).to_owned(),
                reference => self.data("secret", &reference["name"], &reference["key"]),
            };
            value = value.replace(text(&container["volumeMounts"][0]["mountPath"]), mount.to_str().unwrap());
            for (port, here) in &moved {
                value = value.replace(&format!("0.0.0.0:{}", port["containerPort"]), &format!("0.0.0.0:{here}"));
            }
            command.env(text(&variable["name"]), value);
        }
        Pod { command, ports: moved.into_iter().map(|(port, here)| (text(&port["name"]).into(), here)).collect() }
    }

    fn mount(&self, projected: &Value) -> PathBuf {
        let mount = tempfile::tempdir_in(&self.directory).unwrap().keep();
        for (kind, source) in each(&projected["sources"]).flat_map(|source| source.as_object().unwrap()) {
            for item in each(&source["items"]) {
                let file = mount.join(text(&item["path"]));
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, self.data(kind, &source["name"], &item["key"])).unwrap();
            }
        }
        mount
    }

    fn data(&self, kind: &str, name: &Value, key: &Value) -> String {
        let object = self.get(&path("", &format!("{}s/{}", kind.to_lowercase(), text(name))));
        let object = object.unwrap_or_else(|| panic!("there is no {kind} {name}"));
        match text(&object["data"][text(key)]) {
            encoded if kind == "secret" => String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap(),
            plain => plain.into(),
        }
    }
}
