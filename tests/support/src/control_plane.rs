//! A real etcd, kube-apiserver, kube-controller-manager and kube-scheduler.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::api::{Api, TESTERS};
use crate::pki::Authority;
use crate::process::{Process, Sandbox, free_port, kubernetes};
use crate::{eventually, manifests, text};

/// The address of the `kubernetes` Service, on a real node.
pub const SERVICE_ADDRESS: &str = "10.96.0.1";

#[derive(Clone, Default)]
pub struct Options {
    /// With a real node: the address at which its pods reach the API server.
    pub node_address: Option<&'static str>,
    pub api_flags: Vec<&'static str>,
    pub without_controllers: bool,
    /// Leaves the controllers at Kubernetes' own limit on their requests, which scenarios raise.
    pub has_default_rate_limit: bool,
}

pub struct ControlPlane {
    pub sandbox: Sandbox,
    pub authority: Authority,
    pub url: String,
    /// In `system:masters`.
    pub admin: Api,
    pub api_server: Mutex<Process>,
    admin_token: String,
    api_flags: Vec<String>,
    pub(crate) others: Vec<Process>,
}

fn new_token() -> String {
    rcgen::KeyPair::generate().unwrap().public_key_raw().iter().take(24).map(|byte| format!("{byte:02x}")).collect()
}

impl ControlPlane {
    pub fn start(options: &Options) -> Self {
        let (sandbox, authority) = (Sandbox::default(), Authority::default());
        let [clients, peers] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = sandbox.spawn(sandbox.command(kubernetes("etcd")).args([
            "--unsafe-no-fsync".into(),
            format!("--data-dir={}", sandbox.path("etcd").display()),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ]));

        let (address, port) = (options.node_address.unwrap_or("127.0.0.1"), free_port());
        let serving = authority.issue(&[address, SERVICE_ADDRESS]);
        let signer = authority.issue(&[]);
        let [admin, manager, scheduler] = [(); 3].map(|()| new_token());
        let tokens = format!(
            "{admin},admin,1,system:masters\n{manager},system:kube-controller-manager,2\n{scheduler},system:kube-scheduler,3\n"
        );
        let mut api_flags = vec![
            format!("--etcd-servers={clients}"),
            format!("--bind-address={address}"),
            format!("--advertise-address={address}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={}", sandbox.write("api.crt", &serving.certificate)),
            format!("--tls-private-key-file={}", sandbox.write("api.key", &serving.key)),
            format!("--token-auth-file={}", sandbox.write("tokens.csv", tokens)),
            format!("--service-account-key-file={}", sandbox.write("accounts.crt", &signer.certificate)),
            format!("--service-account-signing-key-file={}", sandbox.write("accounts.key", &signer.key)),
            "--service-account-issuer=https://kubernetes.default.svc".into(),
            "--service-cluster-ip-range=10.96.0.0/24".into(),
            "--authorization-mode=RBAC".into(),
        ];
        let for_nodes = match options.node_address {
            Some(_) => {
                ["--kubelet-preferred-address-types=InternalIP", "--disable-admission-plugins=TaintNodesByCondition"]
            }
            None => {
                ["--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"]
            }
        };
        api_flags.extend(for_nodes.iter().chain(&options.api_flags).map(|flag| flag.to_string()));
        let api_server = Mutex::new(sandbox.spawn(sandbox.command(kubernetes("kube-apiserver")).args(&api_flags)));

        let url = format!("https://{address}:{port}");
        let api = Api::new(&url, &authority.pem(), &admin);
        let mut plane =
            Self { sandbox, authority, url, admin: api, api_server, admin_token: admin, api_flags, others: vec![etcd] };
        plane.wait_until_ready();
        plane.admin.apply(&manifests::cluster_role_binding(TESTERS, "cluster-admin", "Group", TESTERS));
        if !options.without_controllers {
            let root_ca = format!("--root-ca-file={}", plane.sandbox.write("ca.crt", plane.authority.pem()));
            let flags = ["--use-service-account-credentials", "--controllers=*,-nodelifecycle", &root_ca];
            let rate: &[&str] =
                if options.has_default_rate_limit { &[] } else { &["--kube-api-qps=500", "--kube-api-burst=500"] };
            // A pod that follows its volume closely can be parked on a stale cache, by default for five minutes.
            let unpark = ["--pod-max-in-unschedulable-pods-duration=1s"];
            plane.start_controller("kube-scheduler", &scheduler, &[&unpark, rate].concat());
            plane.start_controller("kube-controller-manager", &manager, &[&flags, rate].concat());
            plane.wait_for_garbage_collector();
        }
        plane
    }

    pub fn controller_manager(&self) -> &Process {
        self.others.last().expect("it is started last")
    }

    fn start_controller(&mut self, program: &str, token: &str, flags: &[&str]) {
        let mut command = self.sandbox.command(kubernetes(program));
        command.arg(format!("--kubeconfig={}", self.kubeconfig(&self.url, json!({"token": token}), "default")));
        command.args(["--leader-elect=false", "--secure-port=0"]).args(flags);
        self.others.push(self.sandbox.spawn(&mut command));
    }

    /// It is the last controller to get going.
    fn wait_for_garbage_collector(&self) {
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"});
        self.admin
            .create(&json!({"kind": "ConfigMap", "metadata": {"name": "garbage", "ownerReferences": [owner]}}))
            .ok();
        eventually("the controllers to start", || {
            self.others.iter().for_each(Process::assert_running);
            self.admin.find("cm/garbage").is_none()
        });
    }

    fn wait_until_ready(&self) {
        eventually("the API server to be ready", || {
            self.others.iter().for_each(Process::assert_running);
            self.api_server.lock().unwrap().assert_running();
            ["/readyz", "ns/default"].iter().all(|path| self.admin.call("GET", path, &Value::Null).is_ok())
        });
    }

    pub fn restart_api_server(&self, meanwhile: impl FnOnce()) {
        self.api_server.lock().unwrap().kill();
        meanwhile();
        *self.api_server.lock().unwrap() =
            self.sandbox.spawn(self.sandbox.command(kubernetes("kube-apiserver")).args(&self.api_flags));
        self.wait_until_ready();
    }

    /// The credentials of `name`, in these groups and no others.
    pub fn user(&self, name: &str, groups: &[&str]) -> Value {
        json!({"token": self.admin_token, "as": name, "as-groups": groups})
    }

    pub fn admin_user(&self) -> Value {
        json!({"token": self.admin_token})
    }

    /// A real token of a service account.
    pub fn token(&self, namespace: &str, account: &str) -> String {
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        text(
            &self.admin.within(namespace).call("POST", &format!("sa/{account}/token"), &request).ok()["status"]["token"],
        )
    }

    /// Writes a kubeconfig, and returns its path.
    pub fn kubeconfig(&self, url: &str, user: Value, namespace: &str) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority-data": self.authority.bundle()}}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        });
        let path = self.sandbox.write("kubeconfig", config.to_string());
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        path
    }
}
