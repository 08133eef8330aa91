//! Repeated measurements, and how they are printed.

use std::time::Instant;

#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        Self(samples.into_iter().collect())
    }
}

impl Samples {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    pub fn most(&self) -> f64 {
        self.0.iter().copied().fold(f64::MIN, f64::max)
    }

    /// Round by round, so that what slowed one round slows both sides.
    pub fn zip(&self, other: &Self, combine: fn(f64, f64) -> f64) -> Self {
        self.0.iter().zip(&other.0).map(|(a, b)| combine(*a, *b)).collect()
    }

    pub fn print(&self, name: &str, unit: &str) {
        let least = self.0.iter().copied().fold(f64::MAX, f64::min);
        println!("{name:62}{:9.2} {unit:3} ({least:.2} to {:.2})", self.median(), self.most());
    }

    pub fn print_against(&self, name: &str, unit: &str, limit: f64) {
        self.print(name, unit);
        println!("    target, at most {limit:.2}: {}", if self.median() <= limit { "met" } else { "MISSED" });
    }
}

pub fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}
