//! Child processes and their files, which are cleaned up however this process ends.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::Duration;

/// Longer than the three minutes that the e2e test gives Helm.
const COMMAND_DEADLINE: Duration = Duration::from_secs(240);

/// Reads `+pid` and `-pid` until its input closes, which the kernel sees to even after a SIGKILL.
const JANITOR: &str = r#"
pids=' '
while read -r line; do
  case $line in
    +*) pids="$pids${line#+} " ;;
    -*) pids="${pids%% ${line#-} *} ${pids#* ${line#-} }" ;;
  esac
done
[ "$pids" = ' ' ] || kill -9 $pids
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
"#;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// `HOLDFAST_BINARY`, or else the `holdfast` that was built along with the running test or example.
pub fn holdfast_binary() -> PathBuf {
    let beside = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("holdfast");
    std::env::var_os("HOLDFAST_BINARY").map_or_else(beside, PathBuf::from)
}

/// A program from one of the pinned sets of `scripts/tool`, fetched if need be.
pub fn tool(set: &str, program: &str) -> PathBuf {
    static FOUND: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let mut found = FOUND.lock().unwrap();
    let fetch = || {
        let output =
            Command::new(repository().join("scripts/tool")).arg(set).stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "could not fetch {set}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    };
    found.entry(set.into()).or_insert_with(fetch).join(program)
}

/// A program of the Kubernetes release that `KUBE` names.
pub fn kubernetes(program: &str) -> PathBuf {
    tool(&format!("kubernetes-{}", std::env::var("KUBE").unwrap_or("1.34".into())), program)
}

/// Has the command see a wall clock that is off by this much, such as `+4d` or `-6m`.
pub fn skew_clock(command: &mut Command, offset: &str) {
    let library = tool("faketime", "").parent().unwrap().join("lib/faketime/libfaketimeMT.so.1");
    assert!(library.exists(), "{} is missing", library.display());
    command.env("LD_PRELOAD", library).env("FAKETIME", offset).env("DONT_FAKE_MONOTONIC", "1");
}

/// Taken from below the range that the kernel hands out, so that no outgoing connection gets it first.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(std::process::id().wrapping_mul(997)));
    let candidates = std::iter::repeat_with(|| 12_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 18_000) as u16);
    candidates.take(18_000).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A temporary folder, and the processes that work in it.
#[derive(Clone)]
pub struct Sandbox(Arc<Janitor>);

struct Janitor {
    folder: PathBuf,
    shell: Mutex<Child>,
    files: AtomicU32,
}

impl Default for Sandbox {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("holdfast-").tempdir().unwrap().keep();
        let mut shell = Command::new("sh");
        shell.args(["-c", JANITOR, "janitor"]).arg(&folder).process_group(0);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self(Arc::new(Janitor { folder, shell: Mutex::new(shell), files: AtomicU32::new(0) }))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.shell.get_mut().unwrap().wait();
    }
}

impl Sandbox {
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// A new path that ends in `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{}-{name}", self.0.files.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// A command that finds none of the user's settings, other than those of Go's garbage collector.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(["GOGC", "GOMEMLIMIT"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env("HOME", self.folder())
            .env("PATH", std::env::var_os("PATH").unwrap())
            .stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        self.spawn_to(command, None)
    }

    /// With `stdout` rather than a file for its standard output.
    pub fn spawn_to(&self, command: &mut Command, stdout: Option<Stdio>) -> Process {
        let name = Path::new(command.get_program()).file_name().unwrap().to_string_lossy().into_owned();
        let (out, err) = (self.path(&format!("{name}.out")), self.path(&format!("{name}.err")));
        command.stdout(stdout.unwrap_or(File::create(&out).unwrap().into())).stderr(File::create(&err).unwrap());
        let child = command.process_group(0).spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        self.tell(&format!("+{}", child.id()));
        Process { pid: child.id(), child: Mutex::new((child, false)), out, err, sandbox: self.clone() }
    }

    fn tell(&self, line: &str) {
        let _ = writeln!(self.0.shell.lock().unwrap().stdin.as_ref().unwrap(), "{line}");
    }
}

fn signal(pid: u32, name: &str) {
    Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap();
}

/// Killed when dropped.
pub struct Process {
    pub pid: u32,
    /// With whether it has been reaped, after which its id may be another process's.
    child: Mutex<(Child, bool)>,
    out: PathBuf,
    err: PathBuf,
    sandbox: Sandbox,
}

impl Process {
    pub fn signal(&self, name: &str) {
        if self.status().is_none() {
            signal(self.pid, name);
        }
    }

    pub fn status(&self) -> Option<ExitStatus> {
        let (child, is_reaped) = &mut *self.child.lock().unwrap();
        let status = child.try_wait().unwrap();
        if status.is_some() && !std::mem::replace(is_reaped, true) {
            self.sandbox.tell(&format!("-{}", self.pid));
        }
        status
    }

    pub fn wait(&self) -> ExitStatus {
        crate::wait_for("a process to end", || self.status())
    }

    pub fn kill(&self) {
        {
            let child = &mut self.child.lock().unwrap().0;
            let _ = child.kill().and_then(|()| child.wait());
        }
        // The janitor must forget its id, which another process may get.
        self.status();
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.out).unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.err).unwrap()).into()
    }

    /// The end of its standard error, under its name.
    pub fn last_words(&self) -> String {
        let log = self.stderr();
        let lines: Vec<&str> = log.lines().collect();
        format!("{}:\n{}\n\n", self.err.display(), lines[lines.len().saturating_sub(25)..].join("\n"))
    }

    #[track_caller]
    pub fn assert_running(&self) {
        assert!(self.status().is_none(), "{} has ended:\n{}", self.err.display(), self.stderr());
    }

    /// `VmRSS` or `VmHWM`, in megabytes; None once it has ended.
    pub fn memory(&self, field: &str) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).ok()?;
        let line = status.lines().find(|line| line.starts_with(field))?;
        Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? * 1024.0 / 1e6)
    }

    /// Seconds on a CPU so far, over all of its threads.
    pub fn cpu(&self) -> f64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap().flatten();
        let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e9
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a finished command said.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// A command that hangs fails its test, rather than the whole run.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let (pid, (finish, finished)) = (child.id(), mpsc::channel());
        std::thread::spawn(move || finish.send(child.wait_with_output().unwrap()));
        let Ok(output) = finished.recv_timeout(COMMAND_DEADLINE) else {
            signal(pid, "KILL");
            panic!("gave up waiting for {command:?}");
        };
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, expected: &str) -> Self {
        let said = format!("{}{}", self.stdout, self.stderr);
        assert!(said.contains(expected), "expected {expected:?} in:\n{said}");
        self
    }

    /// Exit 2, and one line, apart from notes, that names the cause.
    #[track_caller]
    pub fn fails_with(self, cause: &str) -> Self {
        assert_eq!(self.stderr.lines().filter(|line| !line.starts_with("note: ")).count(), 1, "{self:?}");
        self.exits(2).says(cause)
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
