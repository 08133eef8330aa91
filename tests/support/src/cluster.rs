//! A control plane with stand-in nodes, and Holdfast installed from the chart's own RBAC and registrations.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::chart::Rendered;
use crate::control_plane::{ControlPlane, Options};
use crate::process::{Process, free_port, holdfast_binary, skew_clock};
use crate::provisioner::Provisioner;
use crate::proxy::Proxy;
use crate::server::Server;
use crate::stand_in::StandIn;
use crate::{Namespace, eventually, items, manifests, text};

/// What the chart makes for the server, other than the pods that a real node would run.
const APPLIED: [&str; 11] = [
    "CustomResourceDefinition",
    "ServiceAccount",
    "ConfigMap",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "PriorityLevelConfiguration",
    "FlowSchema",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
];

#[derive(Default)]
pub struct Setup {
    pub plane: Options,
    /// Holdfast reaches the API server through [`Cluster::proxy`].
    pub behind_proxy: bool,
    /// The webhooks have the chart's own timeouts. Otherwise they have the longest that Kubernetes allows, so that
    /// a busy machine does not decide a scenario.
    pub is_timed: bool,
}

impl Setup {
    pub fn timed() -> Self {
        Self { is_timed: true, ..Self::default() }
    }
}

pub struct Cluster {
    pub plane: ControlPlane,
    /// The port that the registrations name.
    pub webhook_port: u16,
    pub provisioner: Arc<Provisioner>,
    proxy: Option<Proxy>,
    is_timed: bool,
    chart: Mutex<Option<Arc<Rendered>>>,
    server: Mutex<Option<Arc<Server>>>,
    namespaces: AtomicU32,
    stand_in: StandIn,
}

impl Cluster {
    /// Without Holdfast.
    pub fn bare(setup: Setup) -> Self {
        let (plane, stand_in) = (ControlPlane::start(&setup.plane), StandIn::default());
        let disks = plane.sandbox.folder().join("disks");
        let provisioner = Arc::new(Provisioner::new(&plane.admin, disks, setup.plane.node_address.is_some()));
        if !setup.plane.without_controllers {
            stand_in.play_provisioner(&plane.admin, &provisioner);
        }
        if !setup.plane.without_controllers && setup.plane.node_address.is_none() {
            stand_in.play_kubelet(&plane.admin);
            for node in ["node-1", "node-2"] {
                plane.admin.create(&manifests::node(node)).ok();
            }
        }
        let (proxy, (chart, server, namespaces)) =
            (setup.behind_proxy.then(|| Proxy::start(&plane)), Default::default());
        Self {
            plane,
            webhook_port: free_port(),
            provisioner,
            proxy,
            is_timed: setup.is_timed,
            chart,
            server,
            namespaces,
            stand_in,
        }
    }

    /// With Holdfast, and this as the chart's `config`.
    pub fn guarded(setup: Setup, config: Value) -> Self {
        let cluster = Self::bare(setup);
        cluster.install(json!({"config": config}));
        cluster
    }

    /// Installs or upgrades, with these chart values.
    pub fn install(&self, values: Value) {
        self.prepare(values);
        self.start_server();
        self.register(self.webhook_port, Some(&self.plane.authority.bundle()));
        self.wait_until_reached();
    }

    pub fn prepare(&self, values: Value) {
        let longest = json!({"webhook": {"timeoutSeconds": 30, "podTimeoutSeconds": 30}});
        let values = if self.is_timed { values } else { manifests::with(longest, values) };
        let (chart, admin) = (Rendered::new(&values), self.plane.admin.within("holdfast"));
        admin.apply(&json!({"kind": "Namespace", "metadata": {"name": "holdfast"}}));
        APPLIED.iter().flat_map(|kind| chart.all(kind)).for_each(|object| drop(admin.apply(object)));
        if chart.all("CustomResourceDefinition").next().is_some() {
            eventually("the CRD to be served", || {
                String::from_utf8_lossy(&admin.bytes("/apis")).contains("holdfast.dev") && admin.find("kept").is_some()
            });
        }
        *self.chart.lock().unwrap() = Some(Arc::new(chart));
    }

    pub fn chart(&self) -> Arc<Rendered> {
        self.chart.lock().unwrap().clone().expect("Holdfast is installed")
    }

    /// Applies the chart's webhook configurations, with a URL in place of the Service.
    pub fn register(&self, port: u16, ca_bundle: Option<&str>) {
        for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
            let mut configuration = self.chart().one(kind).clone();
            for entry in configuration["webhooks"].as_array_mut().unwrap() {
                let url = format!("https://127.0.0.1:{port}{}", text(&entry["clientConfig"]["service"]["path"]));
                entry["clientConfig"] = ca_bundle.map_or(json!({"url": url}), |ca| json!({"url": url, "caBundle": ca}));
            }
            self.plane.admin.apply(&configuration);
        }
    }

    pub fn wait_until_reached(&self) {
        let stamp = json!({"metadata": {"annotations": {"holdfast.dev/approved-by": "probe"}}});
        let probe = manifests::with(manifests::claim("probe", ""), stamp);
        eventually("the API server to call Holdfast", || {
            self.plane.admin.create_dry(&probe).ok()["metadata"]["annotations"].is_null()
        });
    }

    /// The Deployment's own command line, under the chart's service account. It manages its own certificate.
    pub fn serve_command(&self, port: u16, admin_port: u16) -> Command {
        let (chart, plane) = (self.chart(), &self.plane);
        let url = self.proxy.as_ref().map_or(plane.url.clone(), |proxy| proxy.listener.url());
        let mut command = plane.sandbox.command(holdfast_binary());
        command.env("KUBECONFIG", self.server_kubeconfig(&url));
        for argument in
            items(&chart.one("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"]).iter().map(text)
        {
            command.arg(match argument.split('=').next().unwrap() {
                "--listen" => format!("--listen=127.0.0.1:{port}"),
                "--admin-listen" => format!("--admin-listen=127.0.0.1:{admin_port}"),
                "--config" => {
                    format!(
                        "--config={}",
                        plane.sandbox.write("config.yaml", text(&chart.one("ConfigMap")["data"]["config.yaml"]))
                    )
                }
                _ => argument,
            });
        }
        command
    }

    /// `--tls-cert` and `--tls-key`, from the test's own CA.
    pub fn certificate_flags(&self) -> Vec<String> {
        let (identity, sandbox) = (self.plane.authority.issue(&["127.0.0.1"]), &self.plane.sandbox);
        vec![
            format!("--tls-cert={}", sandbox.write("tls.crt", identity.certificate)),
            format!("--tls-key={}", sandbox.write("tls.key", identity.key)),
        ]
    }

    /// One more replica, which may not be ready yet.
    pub fn launch(&self, port: u16, flags: &[String], stdout: Option<Stdio>) -> Server {
        self.launch_with(port, stdout, |command| _ = command.args(flags))
    }

    /// One more replica, ready, whose clock is off by this much, such as `+4d`.
    pub fn launch_skewed(&self, port: u16, offset: &str) -> Server {
        let server = self.launch_with(port, None, |command| skew_clock(command.args(self.certificate_flags()), offset));
        server.wait_until_ready();
        server
    }

    /// One more replica, ready, that reaches the API server through this proxy.
    pub fn launch_behind(&self, port: u16, proxy: &Proxy) -> Server {
        let kubeconfig = self.server_kubeconfig(&proxy.listener.url());
        let server = self.launch_with(port, None, |command| {
            _ = command.args(self.certificate_flags()).env("KUBECONFIG", kubeconfig)
        });
        server.wait_until_ready();
        server
    }

    fn server_kubeconfig(&self, url: &str) -> String {
        self.plane.kubeconfig(url, json!({"token": self.plane.token("holdfast", "holdfast")}), "holdfast")
    }

    fn launch_with(&self, port: u16, stdout: Option<Stdio>, adjust: impl FnOnce(&mut Command)) -> Server {
        let admin_port = free_port();
        let mut command = self.serve_command(port, admin_port);
        adjust(&mut command);
        let process = self.plane.sandbox.spawn_to(&mut command, stdout);
        Server { process, port, admin_port, ca: self.plane.authority.pem() }
    }

    pub fn start_server(&self) {
        self.stop_server();
        let server = self.launch(self.webhook_port, &self.certificate_flags(), None);
        server.wait_until_ready();
        *self.server.lock().unwrap() = Some(Arc::new(server));
    }

    pub fn stop_server(&self) {
        self.server.lock().unwrap().take().inspect(|server| server.process.kill());
    }

    /// Ends its processes, as dropping it would.
    pub(crate) fn shut_down(&self) {
        self.stand_in.stop();
        self.stop_server();
        self.plane.api_server.lock().unwrap().kill();
        self.plane.others.iter().for_each(Process::kill);
    }

    pub fn has_server(&self) -> bool {
        self.server.lock().unwrap().is_some()
    }

    pub fn server(&self) -> Arc<Server> {
        self.server.lock().unwrap().clone().expect("Holdfast is running")
    }

    /// The last that Holdfast and the controllers have logged.
    pub fn diagnostics(&self) -> String {
        let server = self.server.lock().ok().and_then(|server| server.clone());
        self.plane.others.iter().chain(server.iter().map(|server| &server.process)).map(Process::last_words).collect()
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("it was set up behind a proxy")
    }

    pub fn namespace(&self) -> Namespace<'_> {
        self.namespace_named(&format!("test-{}", self.namespaces.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn make_default_class(&self, class: &str) {
        let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
        self.plane.admin.patch(&format!("sc/{class}"), json!({"metadata": {"annotations": annotations}})).ok();
    }

    pub fn namespace_named(&self, name: &str) -> Namespace<'_> {
        self.plane.admin.apply(&json!({"kind": "Namespace", "metadata": {"name": name}}));
        Namespace::new(self, name)
    }

    /// Waits until the server's controllers have seen all that has happened so far. It takes a new claim from its mark
    /// to the Event of its KeptVolume: each watch delivers in order, and Events are written in order.
    pub fn wait_for_controllers(&self) {
        let ns = self.namespace().with("mode", "enforce").with("trash", "all");
        ns.wait_marked(&ns.bound_claim("witness"));
        ns.delete("pvc/witness").ok();
        ns.wait_event("DiskKept");
    }

    /// The folder that stands for a provisioned volume's disk.
    pub fn disk(&self, volume: &str) -> PathBuf {
        self.plane.sandbox.folder().join("disks").join(volume)
    }
}
