//! The objects of the cluster, and the log of their changes that watches read.

use std::collections::BTreeMap;

use holdfast_support::{Value, items, json, text};
use jiff::Timestamp;

pub const NAMESPACE: &str = "shop";

/// Each kind's short name, its plural, and whether it is in [`NAMESPACE`].
const KINDS: [(&str, &str, bool); 12] = [
    ("pvc", "persistentvolumeclaims", true),
    ("pod", "pods", true),
    ("sts", "statefulsets", true),
    ("deploy", "deployments", true),
    ("secret", "secrets", true),
    ("kept", "keptvolumes", true),
    ("request", "diskrequests", true),
    ("event", "events", true),
    ("pv", "persistentvolumes", false),
    ("ns", "namespaces", false),
    ("node", "nodes", false),
    ("sc", "storageclasses", false),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub plural: String,
    pub namespace: String,
    pub name: String,
}

/// The object of a name such as `pvc/data`.
pub fn key(short: &str) -> Key {
    let (kind, name) = short.split_once('/').unwrap_or((short, ""));
    let (_, plural, is_namespaced) = KINDS.into_iter().find(|(known, ..)| *known == kind).unwrap();
    Key { plural: plural.into(), namespace: if is_namespaced { NAMESPACE } else { "" }.into(), name: name.into() }
}

impl Key {
    /// The kind's short name, or else its plural.
    pub fn kind(&self) -> &str {
        KINDS.into_iter().find(|(_, plural, _)| *plural == self.plural).map_or(&self.plural, |(short, ..)| short)
    }

    /// Whether an object is among those that this key, which has no name, stands for.
    pub fn covers(&self, object: &Self) -> bool {
        self.plural == object.plural && (self.namespace.is_empty() || self.namespace == object.namespace)
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn phase(object: &Value) -> &str {
    object["status"]["phase"].as_str().unwrap_or_default()
}

pub fn claims_of(pod: &Value) -> impl Iterator<Item = &str> {
    items(&pod["spec"]["volumes"]).iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// A time as Kubernetes stores it.
pub fn stored(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Applies a JSON merge patch.
pub fn merge(object: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else { return *object = patch.clone() };
    if !object.is_object() {
        *object = json!({});
    }
    for (field, value) in patch {
        match value {
            Value::Null => drop(object.as_object_mut().unwrap().remove(field)),
            _ => merge(&mut object[field], value),
        }
    }
}

/// Whether an object matches a label selector and a field selector.
pub fn matches(object: &Value, labels: &str, fields: &str) -> bool {
    let holds = |term: &str, find: &dyn Fn(&str) -> Option<String>| match (term.split_once("!="), term.split_once('='))
    {
        (Some((key, value)), _) => find(key).as_deref() != Some(value),
        (_, Some((key, value))) => find(key).as_deref() == Some(value),
        _ => term.is_empty() || find(term).is_some(),
    };
    let label = |key: &str| object["metadata"]["labels"][key].as_str().map(String::from);
    let field = |path: &str| match path {
        "source" => Some(text(&object["source"]["component"])),
        _ => path.split('.').fold(object, |value, part| &value[part]).as_str().map(String::from),
    };
    labels.split(',').all(|term| holds(term, &label)) && fields.split(',').all(|term| holds(term, &field))
}

pub struct Change {
    pub version: u64,
    pub key: Key,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

#[derive(Default)]
pub struct Store {
    pub objects: BTreeMap<Key, Value>,
    pub version: u64,
    pub log: Vec<Change>,
    /// How often the API server has been restarted, which ends every watch.
    pub restarts: u32,
    serial: u64,
}

impl Store {
    pub fn get(&self, short: &str) -> Option<&Value> {
        self.objects.get(&key(short))
    }

    pub fn claim(&self, name: &str) -> Option<&Value> {
        self.get(&format!("pvc/{name}"))
    }

    pub fn volume_of(&self, claim: &Value) -> Option<&Value> {
        self.get(&format!("pv/{}", claim["spec"]["volumeName"].as_str()?))
    }

    pub fn among(&self, all: Key) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |(key, _)| all.covers(key)).map(|(_, object)| object)
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.among(key(kind))
    }

    /// In any namespace.
    pub fn among_all(&self, plural: &str) -> impl Iterator<Item = &Value> {
        self.among(Key { plural: plural.into(), namespace: String::new(), name: String::new() })
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Stores an object, or removes it once nothing holds its deletion back. None if that changes nothing.
    pub fn put(&mut self, key: &Key, mut object: Value) -> Option<&Change> {
        if self.objects.get(key) == Some(&object) {
            return None;
        }
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let meta = &object["metadata"];
        let is_held = !items(&meta["finalizers"]).is_empty() || meta["deletionGracePeriodSeconds"] != 0;
        let new = (is_held || !is_terminating(&object)).then_some(object);
        let old = match &new {
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => self.objects.remove(key),
        };
        self.log.push(Change { version: self.version, key: key.clone(), old, new });
        self.log.last()
    }

    /// Numbers every version from the start again, as they are after etcd has been restored from a backup.
    pub fn renumber(&mut self) {
        (self.version, self.log, self.restarts) = (0, Vec::new(), self.restarts + 1);
        for object in self.objects.values_mut() {
            self.version += 1;
            object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        }
    }
}
