//! The rule for choosing an allocator, which the search, `compare`, `bench` and `tune` share.
//!
//! A [`Goal`] folds time and memory into one cost. A [`Spread`] holds the values that another run
//! could give for a cost. One allocator beats another only if its whole spread is lower.
//!
//! ```
//! use heapsmith_choice::{Goal, Spread};
//!
//! let cost = |seconds: f64, mib: f64| Goal::Speed.cost(seconds.ln(), mib.ln());
//! let current = Spread::around(cost(2.0, 100.0), 0.02);
//! let rivals = [cost(1.98, 100.0), cost(1.5, 110.0)].map(|it| Spread::around(it, 0.02));
//! assert_eq!(current.best_challenger(rivals.into_iter().enumerate()), Some(1));
//! ```

mod goal;
mod spread;

pub use goal::{Goal, weighed_bytes};
pub use spread::{ENOUGH_ROUNDS, Spread};
