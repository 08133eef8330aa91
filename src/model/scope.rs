//! The settings of the trash that both the config and a label can have.

use super::rule::spelled;

spelled! {
    /// Which deletions keep their disk. Each scope keeps at least what the one before it does.
    TrashScope { Off = "off", Auto = "auto", All = "all" }
}

spelled! {
    /// After whose deletion a new claim of the same name gets its disk back by itself.
    AutoRestore { Off = "off", Deployers = "deployers", Always = "always" }
}
