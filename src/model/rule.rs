//! The names of rules, modes, actions and decisions.

/// An enum whose variants have a fixed public spelling, read in any letter case.
macro_rules! spelled {
    ($(#[$doc:meta])* $name:ident { $($(#[$attr:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($(#[$attr])* $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|known| known.as_str().eq_ignore_ascii_case(text.trim()));
                found.copied().ok_or_else(|| format!("{text:?} is not one of {}", [$($text),+].join(", ")))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = match serde_json::Value::deserialize(deserializer)? {
                    serde_json::Value::String(text) => text,
                    // YAML 1.1, which Helm speaks, reads a bare `off` as false.
                    serde_json::Value::Bool(false) => "off".to_owned(),
                    other => other.to_string(),
                };
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use spelled;

spelled! {
    Rule {
        ClaimNeeded = "claim-needed",
        ClaimInUse = "claim-in-use",
        ClaimTerminating = "claim-terminating",
        VolumeBound = "volume-bound",
        StillMounted = "still-mounted",
        ForceDelete = "force-delete",
        Cascade = "cascade",
        Protected = "protected",
    }
}

spelled! {
    /// Ordered from the most lenient to the strictest.
    #[derive(Default)]
    Mode { Off = "off", Audit = "audit", Warn = "warn", #[default] Enforce = "enforce" }
}

spelled! {
    Action { Off = "off", Warn = "warn", Deny = "deny" }
}

spelled! {
    /// Ordered from the most lenient to the strictest.
    #[derive(Default)]
    Decision { #[default] Allow = "allow", Warn = "warn", Deny = "deny" }
}

impl Rule {
    pub const fn default_action(self) -> Action {
        match self {
            Self::ForceDelete | Self::Cascade => Action::Warn,
            _ => Action::Deny,
        }
    }
}

impl Mode {
    /// Whether users hear from Holdfast, and whether it writes to the cluster.
    pub fn acts(self) -> bool {
        self >= Self::Warn
    }

    pub fn cap(self, decision: Decision) -> Decision {
        match self {
            Self::Enforce => decision,
            Self::Warn => decision.min(Decision::Warn),
            Self::Audit | Self::Off => Decision::Allow,
        }
    }
}

#[test]
fn the_chart_has_the_same_default_actions() {
    use holdfast_support::chart::Rendered;

    let defaults: std::collections::BTreeMap<_, _> =
        Rule::ALL.iter().map(|rule| (rule, rule.default_action())).collect();
    let [unset, spelled_out] =
        [Default::default(), defaults].map(|rules| Rendered::new(&serde_json::json!({"config": {"rules": rules}})));
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        assert_eq!(unset.one(kind), spelled_out.one(kind));
    }
}
