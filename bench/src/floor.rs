//! The floor: a webhook on the same stack as Holdfast that reads the review's UID and allows it.

use axum::Router;
use axum::body::Bytes;
use holdfast_support::pki::Identity;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
}

async fn allow(body: Bytes) -> ([(&'static str, &'static str); 1], String) {
    let uid = serde_json::from_slice::<Review>(&body).map(|review| review.request.uid).unwrap_or_default();
    let response = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    );
    ([("content-type", "application/json")], response)
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve(port: u16, chain: &str, key: &str) {
    let [certificate, key] = [chain, key].map(|file| std::fs::read_to_string(file).expect("a PEM file"));
    let acceptor = tokio_rustls::TlsAcceptor::from(Identity { certificate, key }.server_config());
    let service = TowerToHyperService::new(Router::new().route("/", axum::routing::post(allow)));
    let socket = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.expect("a free port");
    while let Ok((stream, _)) = socket.accept().await {
        stream.set_nodelay(true).ok();
        let (accepting, service) = (acceptor.accept(stream), service.clone());
        tokio::spawn(async move {
            if let Ok(stream) = accepting.await {
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok();
            }
        });
    }
}
