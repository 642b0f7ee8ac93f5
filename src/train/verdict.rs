//! Reading a run's scores: when to stop, and whether it ended too soon.

/// Dev F1 still climbs if a run's last quarter added this much.
const CLIMB: f64 = 0.01;
/// Below this F1 on its own training text, a model has not learned.
pub const LEARNED: f64 = 0.5;

/// Whether the last `patience` of `dev_f1s`, one for each epoch, brought no gain. A model that finds nothing has yet to start.
pub fn has_stalled(dev_f1s: &[f64], patience: usize) -> bool {
    let Some(first_recent) = dev_f1s.len().checked_sub(patience).filter(|_| patience > 0) else { return false };
    let (earlier, recent) = dev_f1s.split_at(first_recent);
    best(recent) <= best(earlier) && best(earlier) > 0.0
}

/// What the last quarter of the epochs added, if the last is the best and they added much.
pub fn final_climb(dev_f1s: &[f64]) -> Option<f64> {
    let (last, earlier) = (*dev_f1s.last()?, &dev_f1s[..dev_f1s.len() - dev_f1s.len().div_ceil(4)]);
    Some(last - best(earlier)).filter(|&gain| !earlier.is_empty() && last >= best(dev_f1s) && gain >= CLIMB)
}

fn best(f1s: &[f64]) -> f64 {
    f1s.iter().copied().fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_stalls_once_its_best_is_far_enough_back_but_not_while_it_finds_nothing() {
        let f1s = [0.1, 0.5, 0.4, 0.45, 0.49];
        assert_eq!([0, 2, 3, 4, 9].map(|patience| has_stalled(&f1s, patience)), [false, true, true, false, false]);
        assert!(!has_stalled(&[0.0; 9], 2) && has_stalled(&[1.0; 3], 2));
    }

    #[test]
    fn only_a_run_whose_last_epochs_gain_much_still_climbs() {
        assert_eq!(final_climb(&[0.125, 0.25, 0.375, 0.5]), Some(0.125));
        for level in [&[0.5][..], &[], &[0.3, 0.5, 0.505], &[0.1, 0.2, 0.3, 0.6, 0.5], &[0.0, 0.0]] {
            assert_eq!(final_climb(level), None, "{level:?}");
        }
    }
}
