//! `holdfast explain`.

mod chain;
mod data;
mod order;
mod snapshots;
mod text;

use std::collections::HashMap;
use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use self::chain::Chain;
use super::installation::{ConfigSource, Installation};
use super::output::Output;
use super::target::{Target, not_found};
use super::{Globals, Result};
use crate::cluster::{Query, if_allowed};
use crate::facts::{Reader, note_if_forbidden};
use crate::model::{Claim, Decision, Entry, Kind, Ref, Rule, Volume, keys};
use crate::policy::fate::{self, Risk};
use crate::policy::hazards::{self, Hazard};
use crate::policy::lifecycle::Occasion;
use crate::policy::{self, Facts, Known, Objection, Request, Verdict, each, if_readable, lineage};
use crate::trash::{Role, Trash};

/// Show what hangs on an object, whether deleting it would pass, and the safe order
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast explain pvc/data-db-0 -n shop
  holdfast explain sts/db -n shop -o yaml
  holdfast explain cluster.postgresql.cnpg.io/pg -n shop
  holdfast explain ns/shop")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    object: Ref,
    config: ConfigSource,
    decision: Decision,
    rules: Vec<Rule>,
    message: String,
    chains: Vec<Chain>,
    hazards: Vec<Hazard>,
    safe_order: Vec<String>,
    unread: Vec<String>,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let built_in = args.target.parse(&[Kind::Claim, Kind::Volume, Kind::Pod, Kind::StatefulSet, Kind::Namespace]);
    let (session, installation) = globals.connect_to_installation().await?;
    let reader = &session.reader;
    let target = match built_in {
        Ok(target) => target,
        Err(error) => args.target.parse_custom(reader).await?.ok_or_else(|| {
            format!("{error}; a custom resource must be of a kind that Holdfast knows, or that config.workloads adds")
        })?,
    };
    let object = target.within(&session.namespace);

    let (mut facts, mut unread, now) = (Facts::default(), Vec::new(), reader.cluster.now());
    let uid = reader.answer(&mut facts, |facts| Ok(facts.lifecycle(&object)?.map(|live| live.uid.to_owned()))).await?;
    let uid = uid.ok_or_else(|| not_found(&object))?;
    let (request, config) = (Request::deletion(object.clone(), &uid, session.user.clone()), &installation.config);
    let question = |facts: &Facts| {
        let mut verdict = policy::judge(&request, facts, config, now)?;
        verdict.disks = fate::disks_of(facts, &verdict.claims, verdict.risk(), config, now)?;
        Ok(verdict)
    };
    let mut explanation = None;
    if let Some(mut verdict) = reader.answer_if_allowed(&mut facts, &mut unread, question).await? {
        if verdict.decision() != Decision::Deny {
            let trash = Trash { reader, config, user: "", role: Role::Administrator };
            trash.apply_cap(&mut verdict.disks, Occasion::Deletion).await;
        }
        let question = |facts: &Facts| explain(facts, &verdict, &installation, now);
        explanation = reader.answer_if_allowed(&mut facts, &mut unread, question).await?;
    }
    let Some(mut explanation) = explanation else {
        return Err(unread.pop().map_or_else(|| not_found(&object).into(), Into::into));
    };

    if let Some(claim) = explanation.chains.iter().find_map(|chain| chain.claim.as_ref()) {
        let snapshots = snapshots::newest(&reader.cluster, &claim.object.namespace).await;
        let mut snapshots =
            snapshots.or_else(|error| note_if_forbidden(error, &mut unread).map(|()| HashMap::new()))?;
        for chain in &mut explanation.chains {
            chain.snapshot = chain.claim.as_ref().and_then(|claim| snapshots.remove(&claim.object.name));
        }
    }
    explanation.hazards.extend(empty_replacements(reader, &facts, &explanation.chains).await?);
    explanation.unread = unread.into_iter().map(|error| error.action).collect();
    args.output.show(&explanation, || text::describe(&explanation))?;
    Ok(ExitCode::SUCCESS)
}

fn explain(facts: &Facts, verdict: &Verdict, installation: &Installation, now: Timestamp) -> Known<Explanation> {
    let (object, config) = (&verdict.subject, &installation.config);
    let claims = claims_of(facts, object)?;
    let mut chains = each(claims.iter().map(|claim| {
        let judged = verdict.disks.iter().find(|disk| disk.claim.metadata.uid == claim.metadata.uid).cloned();
        let disk = if judged.is_some() { judged } else { fate::disk_of(facts, claim, Risk::Ordinary, config, now)? };
        let data = data::of_claim(claim, disk.as_ref(), installation.source != ConfigSource::NotInstalled);
        Ok(Chain { data, ..Chain::of_claim(facts, claim)? })
    }))?;
    if let (Kind::Volume, true) = (object.kind, chains.is_empty()) {
        let volume: Option<&Volume> = facts.volume(&object.name)?;
        chains.extend(volume.map(|volume| Chain { data: data::of_volume(volume), ..Chain::of_volume(Some(volume)) }));
    }
    let suspects = claims.iter().filter(|claim| hazards::claims::is_suspect(claim));
    let hazards = each(suspects.map(|claim| if_readable(hazards::claims::check(facts, claim, config, now))))?;

    let unbound = each(claims.iter().map(|claim| hazards::binding::check(facts, claim)))?;

    let is_in_trash = verdict.findings.iter().any(|finding| matches!(finding.objection, Objection::VolumeKept { .. }));
    let safe_order = match is_in_trash {
        true => vec![format!("holdfast trash purge {}", object.args())],
        false => order::commands(facts, object, &claims, &chains)?,
    };
    Ok(Explanation {
        object: object.clone(),
        config: installation.source,
        decision: verdict.decision(),
        rules: verdict.rules(),
        message: verdict.summary(),
        hazards: hazards.into_iter().flatten().flatten().chain(unbound.into_iter().flatten()).collect(),
        chains,
        safe_order,
        unread: Vec::new(),
    })
}

async fn empty_replacements(reader: &Reader, facts: &Facts, chains: &[Chain]) -> Result<Vec<Hazard>> {
    let claims: Vec<&Ref> = chains.iter().filter_map(|chain| Some(&chain.claim.as_ref()?.object)).collect();
    let Some(first) = claims.first() else { return Ok(Vec::new()) };
    let kept = Query::new(Kind::Volume, "").labels(format!("{}={}", keys::KEPT_FROM, first.namespace));
    let check = |volume: Volume| {
        let entry = Entry::of(&volume).filter(|entry| claims.contains(&&entry.claim()))?;
        hazards::replacement::check(&entry, facts.claim(&entry.claim()).ok()??)
    };
    Ok(if_allowed(reader.list_volumes(&kept, &[], check).await)?.unwrap_or_default())
}

fn claims_of<'a>(facts: &'a Facts, object: &Ref) -> Known<Vec<&'a Claim>> {
    let by_name = |names: Vec<String>| Ok(facts.claims_named(&object.namespace, names)?.collect());
    match object.kind {
        Kind::Namespace => facts.claims_in(&object.name),
        Kind::Volume => {
            Ok(each(facts.volume(&object.name)?.map(|volume| facts.claim_of(volume)))?.into_iter().flatten().collect())
        }
        Kind::Pod => by_name(facts.pod(object)?.into_iter().flat_map(|pod| pod.claims()).collect()),
        Kind::StatefulSet | Kind::Custom(_) => {
            Ok(each(facts.workload(object)?.map(|workload| lineage::claims_of(facts, workload)))?.concat())
        }
        _ => by_name(vec![object.name.clone()]),
    }
}
