//! Where `holdfast audit` reads from: files, standard input, or the running replicas.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::Timestamp;

use crate::cli::installation::{Installation, SELECTOR};
use crate::cli::{Globals, Result};
use crate::cluster::Query;
use crate::model::text::counted;
use crate::model::{Kind, Pod};
use crate::report::audit::SCHEMA;
use crate::report::audit_reader::{AuditReader, Sink};

/// For the replicas' logs, returns when the youngest replica started.
pub async fn read(
    files: &[PathBuf],
    previous: bool,
    globals: &Globals,
    reader: &mut AuditReader,
    sink: &mut impl Sink,
) -> Result<Option<Timestamp>> {
    // A terminal and /dev/null are character devices; a pipe or a file is not.
    let input = std::io::stdin().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
    let is_piped = input.is_ok_and(|input| !input.file_type().is_char_device());
    match files {
        [] if is_piped && !previous => read_file(Path::new("-"), reader, sink).map(|()| None),
        [] => read_replicas(previous, globals, reader, sink).await,
        files => files.iter().try_for_each(|file| read_file(file, reader, sink)).map(|()| None),
    }
}

/// Fails for a file that has lines and no record, so that the wrong format never passes for a clean log.
fn read_file(file: &Path, reader: &mut AuditReader, sink: &mut impl Sink) -> Result {
    let (records, skipped) = (reader.records, reader.skipped);
    let (name, result) = match file.to_str() {
        Some("-") => ("standard input".into(), reader.read(std::io::stdin().lock(), sink)),
        _ => (file.display().to_string(), File::open(file).and_then(|opened| reader.read(opened, sink))),
    };
    result.with_context(|| format!("cannot read {name}"))?;
    ensure!(
        reader.records > records || reader.skipped == skipped,
        "found no audit record in the {} of {name}; expected JSON objects with \"schema\":\"{SCHEMA}\", as lines or \
         inside other JSON, and not CSV",
        counted((reader.skipped - skipped) as usize, "line")
    );
    Ok(())
}

async fn read_replicas(
    previous: bool,
    globals: &Globals,
    reader: &mut AuditReader,
    sink: &mut impl Sink,
) -> Result<Option<Timestamp>> {
    let cluster = globals.connect().await?.reader.cluster;
    let namespace = Installation::find(&cluster, globals).await?.namespace;
    let query = Query::new(Kind::Pod, &namespace).labels(format!("{SELECTOR},app.kubernetes.io/component=server"));
    let running = |pod: Pod| (pod.status.phase == "Running").then(|| (pod.metadata.creation_timestamp, pod.to_ref()));
    let replicas = cluster.list(&query, running).await?;
    ensure!(!replicas.is_empty(), "no replica is running in namespace {namespace}; name log files, or pipe a log in");
    for (_, replica) in &replicas {
        let mut fed = Ok(true);
        let feed = |chunk: &[u8]| {
            fed = reader.feed(chunk, sink);
            matches!(fed, Ok(true))
        };
        cluster.read_log(replica, previous, feed).await?;
        fed.and_then(|_| reader.finish(sink))?;
    }
    Ok(replicas.into_iter().filter_map(|(started, _)| started).max())
}
