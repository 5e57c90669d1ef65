//! One of our results beside a paper's.

use serde::Serialize;

/// How far a figure may be from the paper's and still agree.
const TOLERANCE: f64 = 0.03;

/// Ours is always simulated.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was compared.
    pub what: String,
    /// The paper's figure or claim.
    pub paper: String,
    /// Ours.
    pub ours: String,
    /// A figure agrees within 3 %, and a claim if it holds. Absent for one that only gives context.
    pub agrees: Option<bool>,
}

impl Finding {
    pub(crate) fn figure(what: impl Into<String>, unit: &str, paper: f64, ours: f64) -> Self {
        let agrees = Some((ours / paper - 1.0).abs() <= TOLERANCE);
        Self {
            agrees,
            ..Self::context(what, format!("{paper} {unit}"), format!("{} {unit}", digits(ours)))
        }
    }

    pub(crate) fn claim(
        what: impl Into<String>,
        paper: impl Into<String>,
        ours: String,
        holds: bool,
    ) -> Self {
        Self { agrees: Some(holds), ..Self::context(what, paper, ours) }
    }

    pub(crate) fn context(what: impl Into<String>, paper: impl Into<String>, ours: String) -> Self {
        Self { what: what.into(), paper: paper.into(), ours, agrees: None }
    }

    /// Both give a figure for each name. The paper's ascend.
    pub(crate) fn ordering(what: &str, names: &[&str], ours: &[f64]) -> Self {
        let mut ranked: Vec<(&str, f64)> =
            names.iter().copied().zip(ours.iter().copied()).collect();
        ranked.sort_by(|(_, first), (_, second)| first.total_cmp(second));
        let ranked: Vec<&str> = ranked.into_iter().map(|(name, _)| name).collect();
        Self::claim(what, names.join(" < "), ranked.join(" < "), ranked == names)
    }
}

/// Three significant ones, or more for a whole number.
pub(crate) fn digits(figure: f64) -> String {
    let decimals = if figure >= 100.0 {
        0
    } else if figure >= 10.0 {
        1
    } else {
        2
    };
    format!("{figure:.decimals$}")
}
