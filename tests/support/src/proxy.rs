//! Small servers on this machine: a proxy for faults that a real API server cannot be made to have, another
//! webhook, and the part of a Service that spreads connections.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::control_plane::ControlPlane;
use crate::manifests::with;
use crate::runtime;

/// Closes its port and its connections when dropped.
pub struct Listener {
    pub port: u16,
    task: JoinHandle<()>,
    cut: Arc<tokio::sync::Notify>,
    silence: Arc<tokio::sync::Notify>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Listener {
    fn start<F: Future<Output = ()> + Send + 'static>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self {
        let socket = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, cut) = (socket.local_addr().unwrap().port(), Arc::new(tokio::sync::Notify::new()));
        let silence = Arc::new(tokio::sync::Notify::new());
        let (cutting, silencing) = (cut.clone(), silence.clone());
        let task = runtime().spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    biased;
                    () = cutting.notified() => connections.abort_all(),
                    Ok((stream, _)) = socket.accept() => {
                        stream.set_nodelay(true).ok();
                        let (serving, silencing) = (serve(stream), silencing.clone());
                        connections.spawn(async move {
                            let mut serving = std::pin::pin!(serving);
                            tokio::select! {
                                () = &mut serving => {}
                                () = silencing.notified() => std::future::pending().await,
                            }
                        });
                    }
                    Some(_) = connections.join_next() => {}
                }
            }
        });
        Self { port, task, cut, silence }
    }

    fn https<F>(plane: &ControlPlane, handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = kube::Result<Response<Body>>> + Send,
    {
        let acceptor = tokio_rustls::TlsAcceptor::from(plane.authority.issue(&["127.0.0.1"]).server_config());
        Self::start(move |stream| {
            let (accepting, service) = (acceptor.accept(stream), hyper::service::service_fn(handle.clone()));
            async move {
                if let Ok(stream) = accepting.await {
                    let io = hyper_util::rt::TokioIo::new(stream);
                    hyper::server::conn::http1::Builder::new().serve_connection(io, service).await.ok();
                }
            }
        })
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// Leaves every open connection open, and never answers on it again, as when a machine dies.
    pub fn silence(&self) {
        self.silence.notify_waiters();
    }

    /// Ends every open connection.
    pub fn cut(&self) {
        self.cut.notify_one();
    }
}

fn json_response(code: u16, body: &Value) -> Response<Body> {
    Response::builder()
        .status(code)
        .header("content-type", "application/json")
        .body(body.to_string().into_bytes().into())
        .unwrap()
}

/// A webhook that allows a request if `allows` says so.
pub fn webhook(plane: &ControlPlane, allows: impl Fn(&Value) -> bool + Clone + Send + 'static) -> Listener {
    answering(plane, move |review| json!({"allowed": allows(review)}))
}

/// A webhook that applies this JSON patch to every object.
pub fn patching_webhook(plane: &ControlPlane, patch: Value) -> Listener {
    let patch = BASE64_STANDARD.encode(patch.to_string());
    answering(plane, move |_| json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}))
}

fn answering(plane: &ControlPlane, answer: impl Fn(&Value) -> Value + Clone + Send + 'static) -> Listener {
    Listener::https(plane, move |request| {
        let answer = answer.clone();
        async move {
            let review: Value =
                serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
            let response = with(answer(&review), json!({"uid": review["request"]["uid"]}));
            Ok(json_response(
                200,
                &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
            ))
        }
    })
}

/// Hands each connection to the next of these ports that accepts it.
pub fn balancer(ports: Arc<Mutex<Vec<u16>>>) -> Listener {
    let turn = AtomicUsize::new(0);
    Listener::start(move |mut client| {
        let mut ports = ports.lock().unwrap().clone();
        let first = turn.fetch_add(1, Ordering::Relaxed) % ports.len().max(1);
        ports.rotate_left(first);
        async move {
            for port in ports {
                if let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await {
                    server.set_nodelay(true).ok();
                    tokio::io::copy_bidirectional(&mut client, &mut server).await.ok();
                    return;
                }
            }
        }
    })
}

pub enum Fault {
    None,
    Status(u16),
    /// A 429 that asks for a pause of this many seconds.
    RetryAfter(u16),
    /// A watch that opens, and then reports that its version has expired.
    ExpiredWatch,
    /// The request never arrives.
    Stall,
    /// The request takes effect, and its answer never comes.
    Swallow,
    /// The same, for the last of so many requests with this fault that succeed. One that fails, as in a conflict with
    /// another writer, is answered and does not count.
    SwallowSuccess(usize),
    /// The request takes effect, and its connection breaks.
    Lose,
    /// The answer comes this many milliseconds late.
    Late(u64),
    /// The answer is dated this many minutes ahead, which a command takes for the time.
    MinutesAhead(u64),
}

type Plan = Box<dyn FnMut(&str) -> Fault + Send>;

/// Stands between a client and the API server.
pub struct Proxy {
    pub listener: Listener,
    plan: Arc<Mutex<Plan>>,
    /// How many answers it has swallowed.
    pub swallowed: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Self {
        let plan: Arc<Mutex<Plan>> = Arc::new(Mutex::new(Box::new(|_| Fault::None)));
        let swallowed = Arc::new(AtomicUsize::new(0));
        let shared = (plan.clone(), swallowed.clone(), Arc::new(AtomicUsize::new(0)), plane.admin.clone());
        let listener = Listener::https(plane, move |request| {
            let (plan, swallowed, successes, api) = shared.clone();
            async move {
                let (mut head, body) = request.into_parts();
                let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
                let line = format!("{} {} {}", head.method, head.uri, String::from_utf8_lossy(&body));
                let fault = plan.lock().unwrap()(&line);
                let status = |code: u16| json!({"kind": "Status", "code": code, "message": format!("injected {code}")});
                head.headers.remove("host");
                let forward = api.forward(Request::from_parts(head, body.into()));
                match fault {
                    Fault::None => return forward.await,
                    Fault::Status(code) => return Ok(json_response(code, &status(code))),
                    Fault::RetryAfter(seconds) => {
                        let mut response = json_response(429, &status(429));
                        response.headers_mut().insert("retry-after", seconds.into());
                        return Ok(response);
                    }
                    Fault::ExpiredWatch => {
                        let event = format!("{}\n", json!({"type": "ERROR", "object": status(410)}));
                        return Ok(Response::new(event.into_bytes().into()));
                    }
                    Fault::Late(millis) => {
                        let response = forward.await;
                        tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
                        return response;
                    }
                    Fault::MinutesAhead(minutes) => {
                        let mut response = forward.await?;
                        let time = jiff::Timestamp::now() + std::time::Duration::from_mins(minutes);
                        let date =
                            jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&time).unwrap();
                        response.headers_mut().insert("date", date.parse().unwrap());
                        return Ok(response);
                    }
                    Fault::Lose => return forward.await.and(Err(kube::Error::Service("injected".into()))),
                    Fault::Stall => {}
                    Fault::SwallowSuccess(nth) => {
                        let response = forward.await?;
                        if !response.status().is_success() || successes.fetch_add(1, Ordering::SeqCst) + 1 < nth {
                            return Ok(response);
                        }
                        swallowed.fetch_add(1, Ordering::SeqCst);
                    }
                    Fault::Swallow => {
                        forward.await.ok();
                        swallowed.fetch_add(1, Ordering::SeqCst);
                    }
                }
                std::future::pending().await
            }
        });
        Self { listener, plan, swallowed }
    }

    /// `plan` sees each request as `METHOD /path?query body`.
    pub fn inject(&self, plan: impl FnMut(&str) -> Fault + Send + 'static) {
        *self.plan.lock().unwrap() = Box::new(plan);
    }

    pub fn heal(&self) {
        self.inject(|_| Fault::None);
    }
}
