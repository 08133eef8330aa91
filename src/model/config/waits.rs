//! What Holdfast waits for in the trash. Each wait is for a request that may still land, so all scale with
//! `trash.undoAfter`, which says how long that can take.

use std::time::Duration;

use super::TrashConfig;

/// Reviews of a claim's deletion that are further apart than this belong to two deletions.
const ONE_DELETIONS_REVIEWS: Duration = Duration::from_secs(10);

impl TrashConfig {
    /// For a claim's deletion to land after its review. Its keep is undone then, or its purge forgotten.
    pub fn deletion_wait(&self) -> Duration {
        self.undo_after
    }

    /// For a claim's creation to land after its review gave it a kept volume.
    pub fn creation_wait(&self) -> Duration {
        self.undo_after.min(self.abandon_after)
    }

    /// For a deployer that has pruned a claim to prune its workload too.
    pub fn workload_prune_wait(&self) -> Duration {
        self.undo_after
    }

    /// The age at which a restore that has yet to delete a claim renews the keep of its disk.
    pub fn keep_renewal_age(&self) -> Duration {
        self.deletion_wait() / 2
    }

    /// How often the server looks at such a restore, so that it renews the keep before that is undone.
    pub fn keep_renewal_interval(&self) -> Duration {
        self.deletion_wait() / 3
    }

    /// For the API server to review one deletion again, as it does if the claim has changed meanwhile.
    pub fn repeated_review_wait(&self) -> Duration {
        ONE_DELETIONS_REVIEWS.min(self.keep_renewal_interval())
    }
}
