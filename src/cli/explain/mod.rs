//! `holdfast explain`.

mod chain;
mod data;
mod order;
mod snapshots;
mod text;

use std::collections::{BTreeSet, HashMap};

use anyhow::anyhow;
use jiff::Timestamp;
use serde::Serialize;

use self::chain::Chain;
use super::installation::{ConfigSource, Installation};
use super::output::{Output, as_invoked, respell};
use super::target::{Target, not_found};
use super::{Globals, Result};
use crate::cluster::Query;
use crate::facts::{Reader, note_if_forbidden};
use crate::model::{Claim, Config, Decision, Kind, Node, Ref, Rule, Volume};
use crate::policy::hazards::Hazard;
use crate::policy::trash::Occasion;
use crate::policy::trash::fate;
use crate::policy::trash::lifecycle::Context;
use crate::policy::{self, Facts, Known, Objection, Request, Verdict, each, lineage};
use crate::scan::Scan;
use crate::trash::{Role, Trash};

const KINDS: [Kind; 7] =
    [Kind::Claim, Kind::Volume, Kind::Pod, Kind::StatefulSet, Kind::Deployment, Kind::Namespace, Kind::Node];

/// Show what depends on an object, whether deleting it would be refused, and how to remove it safely
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast explain pvc/data-db-0 -n shop
  holdfast explain sts/db -n shop -o yaml
  holdfast explain cluster.postgresql.cnpg.io/pg -n shop
  holdfast explain deploy/web -n shop
  holdfast explain node/worker-3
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
    /// Set while Holdfast is down. `decision` is then the API server's own, and `message` holds once Holdfast is back.
    #[serde(skip_serializing_if = "Option::is_none")]
    down: Option<Hazard>,
    decision: Decision,
    rules: Vec<Rule>,
    message: String,
    chains: Vec<Chain>,
    hazards: Vec<Hazard>,
    safe_order: Vec<String>,
    unread: Vec<String>,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let built_in = args.target.parse(&KINDS);
    let (session, installation) = globals.connect_to_installation().await?;
    let reader = &session.reader;
    let target = match built_in {
        Ok(target) => target,
        Err(error) => args.target.parse_custom(reader).await?.ok_or_else(|| {
            anyhow!("{error}; a custom resource must be of a kind that Holdfast knows, or that config.workloads adds")
        })?,
    };
    let object = target.within(&session.namespace);

    let (mut facts, mut unread, now) = (Facts::default(), Vec::new(), reader.cluster.now());
    let uid = reader.answer(&mut facts, |facts| Ok(facts.meta(&object)?.map(|live| live.uid.to_owned()))).await?;
    let uid = uid.ok_or_else(|| not_found(&object))?;
    let (request, config) = (Request::deletion(object.clone(), &uid, session.user.clone()), &installation.config);
    let question = |facts: &Facts| {
        let mut verdict = policy::judge(&request, facts, config, now)?;
        verdict.set_disks(fate::disks_of(facts, &verdict.claims, verdict.occasion(), config, now)?);
        Ok(verdict)
    };
    let volumes = match facts.node(&object.name).ok().flatten().filter(|_| object.kind == Kind::Node) {
        Some(node) => {
            reader.cluster.list(&Query::new(Kind::Volume, ""), |volume| only_on(node, volume, config)).await?
        }
        None => Vec::from_iter((object.kind == Kind::Volume).then(|| object.name.clone())),
    };
    let mut explanation = None;
    if let Some(mut verdict) = reader.answer_if_allowed(&mut facts, &mut unread, question).await? {
        let trash = Trash { reader, config, user: "", role: Role::Administrator };
        trash.apply_cap(&mut verdict.disks).await;
        let question = |facts: &Facts| explain(facts, &verdict, &volumes, &installation, now);
        explanation = reader.answer_if_allowed(&mut facts, &mut unread, question).await?;
    }
    let Some(mut explanation) = explanation else {
        return Err(unread.pop().map_or_else(|| not_found(&object), Into::into));
    };

    if let Some(claim) =
        explanation.chains.iter().find_map(|chain| chain.claim.as_ref()).filter(|_| object.kind != Kind::Node)
    {
        let snapshots = snapshots::newest(&reader.cluster, &claim.object.namespace).await;
        let mut snapshots = note_if_forbidden(snapshots, &mut unread)?.unwrap_or_default();
        for chain in &mut explanation.chains {
            chain.snapshot = chain.claim.as_ref().and_then(|claim| snapshots.remove(&claim.object.name));
        }
    }
    if let Some(outage) = installation.outage(&session).await? {
        explanation.decision = reader.ask_if_allowed(|facts| outage.decision(facts, &object, config)).await?;
        explanation.down = Some(installation.hazard(outage));
    }
    explanation.hazards = hazards_of(reader, config, &object, &explanation.chains).await?;
    respell(&mut explanation.hazards);
    explanation.unread = unread.into_iter().map(|error| error.action.into()).collect();
    args.output.show(&explanation, || text::describe(&explanation))?;
    Ok(())
}

fn explain(
    facts: &Facts,
    verdict: &Verdict,
    volumes: &[String],
    installation: &Installation,
    now: Timestamp,
) -> Known<Explanation> {
    let (object, config) = (&verdict.subject, &installation.config);
    let volumes: Vec<&Volume> = each(volumes.iter().map(|name| facts.volume(name)))?.into_iter().flatten().collect();
    let holders = each(volumes.iter().map(|volume| facts.claim_of(volume)))?;
    let claims: Vec<&Claim> = claims_of(facts, object)?.into_iter().chain(holders.iter().flatten().copied()).collect();
    let disks = each(claims.iter().map(|claim| {
        let judged = verdict.disks.iter().find(|disk| disk.claim.metadata.uid == claim.metadata.uid).cloned();
        Ok(if judged.is_some() { judged } else { fate::disk_of(facts, claim, Occasion::Deletion, config, now)? })
    }))?;
    let is_installed = installation.source != ConfigSource::NotInstalled;
    let context = Context::at(config, now);
    let prunes = if is_installed { data::after_prune(facts, &disks, context)? } else { HashMap::new() };
    let mut chains = each(claims.iter().zip(&disks).map(|(claim, disk)| {
        let sequel = prunes.get(&claim.metadata.uid).map_or("", String::as_str);
        Ok(Chain {
            data: data::of_claim(claim, disk.as_ref(), is_installed) + sequel,
            ..Chain::of_claim(facts, claim)?
        })
    }))?;
    let unclaimed = volumes.iter().zip(holders).filter(|(_, claim)| claim.is_none());
    chains.extend(each(unclaimed.map(|(volume, _)| {
        let sequel = if is_installed { data::after_revert(facts, volume, context)? } else { String::new() };
        Ok(Chain { data: data::of_volume(volume) + &sequel, ..Chain::of_volume(Some(volume)) })
    }))?);
    for chain in chains.iter_mut().filter(|_| object.kind == Kind::Node) {
        chain.data = "its disk is on this node alone, and is lost with it; the trash cannot keep it".into();
    }

    let is_in_trash = verdict.findings.iter().any(|finding| matches!(finding.objection, Objection::VolumeKept { .. }));
    let is_parked = chains.iter().any(|chain| !chain.parked.is_empty());
    let safe_order = match is_in_trash {
        true => vec![as_invoked(&format!("holdfast trash purge {}", object.args())).into()],
        // Whoever looks at a claim is not told to delete one that a workload is going to use again.
        false if object.kind == Kind::Node || (object.kind == Kind::Claim && is_parked) => Vec::new(),
        false => order::commands(facts, object, &claims, &chains)?,
    };
    Ok(Explanation {
        object: object.clone(),
        config: installation.source,
        down: None,
        decision: verdict.decision(),
        rules: verdict.rules(),
        message: verdict.summary(),
        hazards: Vec::new(),
        chains,
        safe_order,
        unread: Vec::new(),
    })
}

/// The volume's name, if no other node can reach it.
fn only_on(node: &Node, volume: Volume, config: &Config) -> Option<String> {
    let affinity = &volume.spec.node_affinity;
    (affinity.only_nodes(&config.node_keys).len() == 1 && affinity.matches(&node.metadata))
        .then_some(volume.metadata.name)
}

/// What `scan` finds about the object, and about what hangs on it.
async fn hazards_of(reader: &Reader, config: &Config, object: &Ref, chains: &[Chain]) -> Result<Vec<Hazard>> {
    let mut objects = BTreeSet::from([object]);
    for chain in chains {
        objects.extend(chain.pods.iter().map(|pod| &pod.link.object).chain(chain.storage()).chain(&chain.workloads));
    }
    let homes: BTreeSet<&str> = objects.iter().map(|object| object.home()).filter(|home| !home.is_empty()).collect();
    let (reader, namespace) =
        (reader.lenient(), homes.first().copied().filter(|_| homes.len() == 1).unwrap_or_default());
    let mut scan = Scan::new(&reader, config, namespace);
    scan.everything().await?;
    Ok(scan.hazards.into_iter().filter(|hazard| objects.contains(&hazard.object)).collect())
}

fn claims_of<'a>(facts: &'a Facts, object: &Ref) -> Known<Vec<&'a Claim>> {
    let by_name = |names: Vec<String>| Ok(facts.claims_named(&object.namespace, names)?.collect());
    match object.kind {
        Kind::Namespace => facts.claims_in(&object.name),
        Kind::Volume | Kind::Node => Ok(Vec::new()),
        Kind::Pod => by_name(facts.pod(object)?.into_iter().flat_map(|pod| pod.claims()).collect()),
        Kind::StatefulSet | Kind::Deployment | Kind::Custom(_) => {
            Ok(each(facts.workload(object)?.map(|workload| lineage::claims_of(facts, workload)))?.concat())
        }
        _ => by_name(vec![object.name.clone()]),
    }
}
