//! Where `holdfast audit` reads from: files, standard input, or the cluster.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::traces::Traces;
use crate::cli::installation::{Installation, SELECTOR};
use crate::cli::output::note;
use crate::cli::{Globals, Result};
use crate::cluster::{Query, if_allowed};
use crate::model::text::counted;
use crate::model::units::show_time;
use crate::model::{Kind, Pod};
use crate::report::audit::{AuditRecord, SCHEMA, Source};
use crate::report::audit_reader::{AuditReader, Sink};

const NOT_ALLOWED: &str = "You may not read the replicas' logs";

pub async fn read(
    files: &[PathBuf],
    previous: bool,
    globals: &Globals,
    reader: &mut AuditReader,
    sink: &mut impl Sink,
) -> Result {
    // A terminal and /dev/null are character devices; a pipe or a file is not.
    let input = std::io::stdin().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
    let is_piped = input.is_ok_and(|input| !input.file_type().is_char_device());
    match files {
        [] if is_piped && !previous => read_file(Path::new("-"), reader, sink),
        [] => read_cluster(previous, globals, reader, sink).await,
        files => files.iter().try_for_each(|file| read_file(file, reader, sink)),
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

/// Reads the running replicas' logs, and adds the traces of what is not in them.
async fn read_cluster(previous: bool, globals: &Globals, reader: &mut AuditReader, sink: &mut impl Sink) -> Result {
    let session = globals.connect().await?;
    let cluster = &session.reader.cluster;
    let namespace = Installation::find(cluster, globals).await?.namespace;
    let query = Query::new(Kind::Pod, &namespace).labels(format!("{SELECTOR},app.kubernetes.io/component=server"));
    let running =
        |pod: Pod| Some((pod.metadata.creation_timestamp?, pod.to_ref())).filter(|_| pod.status.phase == "Running");
    let replicas = if_allowed(cluster.list(&query, running).await)?;
    let starts = || replicas.iter().flatten().map(|(started, _)| *started);
    let mut gap = match starts().max() {
        _ if replicas.is_none() => NOT_ALLOWED.into(),
        None => format!("No replica is running in namespace {namespace}, so there is no log"),
        Some(started) => format!("A replica started at {}, so the log is not whole before then", show_time(started)),
    };

    let mut traces = Traces::read(&session, &namespace, globals.namespace.as_deref()).await?;
    let mut goes_on = traces.take_before(starts().min().unwrap_or(Timestamp::MAX)).all(&mut *sink);
    for (_, replica) in replicas.iter().flatten() {
        let mut logged = |record: AuditRecord<'static>| {
            traces.forget(&record);
            goes_on = goes_on && sink(AuditRecord { source: Some(Source::Log), ..record });
            goes_on
        };
        let mut fed = Ok(true);
        let feed = |chunk: &[u8]| {
            fed = reader.feed(chunk, &mut logged);
            matches!(fed, Ok(true))
        };
        if if_allowed(cluster.read_log(replica, previous, feed).await)?.is_none() {
            gap = NOT_ALLOWED.into();
        }
        fed.and_then(|_| reader.finish(&mut logged))?;
    }
    _ = goes_on && traces.take_before(Timestamp::MAX).all(sink);
    note(&format!(
        "{gap}. In its place, the trash's records tell of the disks that are still kept, and Events of about the last hour."
    ));
    Ok(())
}
