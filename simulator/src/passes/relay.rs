//! Hands each piece of work to every taker, on all cores. A taker waits only for its next piece, and
//! never for the others to finish theirs.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

const MOST_LEAD: usize = 4;

struct State<'a, Piece, Taker> {
    /// Each with the number of takers that have yet to finish it.
    pieces: VecDeque<(Arc<Piece>, usize)>,
    /// Those that all have finished.
    finished: usize,
    /// The takers that no thread is running, each with the number of its next piece.
    resting: Vec<(usize, &'a mut Taker)>,
    is_over: bool,
}

struct Relay<'a, Piece, Taker> {
    state: Mutex<State<'a, Piece, Taker>>,
    changed: Condvar,
}

/// However a thread leaves, the others do not wait for it.
struct Leaving<'a, 'b, Piece, Taker>(&'b Relay<'a, Piece, Taker>);

impl<Piece, Taker> Drop for Leaving<'_, '_, Piece, Taker> {
    fn drop(&mut self) {
        self.0.lock().is_over = true;
        self.0.changed.notify_all();
    }
}

type Locked<'a, 'b, Piece, Taker> = MutexGuard<'b, State<'a, Piece, Taker>>;

impl<'a, Piece, Taker> Relay<'a, Piece, Taker> {
    fn lock(&self) -> Locked<'a, '_, Piece, Taker> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the hindmost taker its next piece, or else waits for a change.
    fn work<'b>(
        &'b self,
        mut state: Locked<'a, 'b, Piece, Taker>,
        take: &impl Fn(&mut Taker, &Piece),
    ) -> Locked<'a, 'b, Piece, Taker> {
        let made = state.finished + state.pieces.len();
        let ready = state.resting.iter().enumerate().filter(|(_, (next, _))| *next < made);
        let Some((index, _)) = ready.min_by_key(|(_, (next, _))| *next) else {
            return self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        };
        let (next, taker) = state.resting.remove(index);
        let piece = Arc::clone(&state.pieces[next - state.finished].0);
        drop(state);
        take(taker, &piece);
        drop(piece);

        let mut state = self.lock();
        let index = next - state.finished;
        state.pieces[index].1 -= 1;
        while state.pieces.pop_front_if(|(_, left)| *left == 0).is_some() {
            state.finished += 1;
        }
        state.resting.push((next + 1, taker));
        self.changed.notify_all();
        state
    }
}

/// `make` runs on the calling thread, until it gives no piece. `take` must not use rayon, whose
/// threads are busy here.
pub(crate) fn relay<Piece: Send + Sync, Taker: Send>(
    takers: &mut [Taker],
    mut make: impl FnMut() -> Result<Option<Piece>>,
    take: impl Fn(&mut Taker, &Piece) + Sync,
) -> Result<()> {
    let (count, resting) = (takers.len(), takers.iter_mut().map(|taker| (0, taker)).collect());
    let state = State { pieces: VecDeque::new(), finished: 0, resting, is_over: count == 0 };
    let relay = Relay { state: Mutex::new(state), changed: Condvar::new() };
    let threads = rayon::current_num_threads().min(count + 1);
    // The first taker may lead the last by so many pieces. More would push them out of the caches.
    let lead = (3 * threads - 2).min(MOST_LEAD);
    rayon::in_place_scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|_| {
                let (_leaving, mut state) = (Leaving(&relay), relay.lock());
                while !state.is_over {
                    state = relay.work(state, &take);
                }
            });
        }
        let (_leaving, mut state, mut has_more) = (Leaving(&relay), relay.lock(), true);
        while !state.is_over && (has_more || !state.pieces.is_empty()) {
            if has_more && state.pieces.len() < lead {
                drop(state);
                let piece = make()?;
                (has_more, state) = (piece.is_some(), relay.lock());
                state.pieces.extend(piece.map(|piece| (Arc::new(piece), count)));
                relay.changed.notify_all();
            } else {
                state = relay.work(state, &take);
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_four_threads<T: Send>(run: impl FnOnce() -> T + Send) -> T {
        rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(run)
    }

    #[test]
    fn each_taker_gets_every_piece_in_order() {
        for count in [0, 1, 7] {
            let (mut takers, mut pieces) = (vec![Vec::new(); count], 0..500);
            let run = || relay(&mut takers, || Ok(pieces.next()), |seen, &piece| seen.push(piece));
            on_four_threads(run).unwrap();
            assert_eq!(takers, vec![Vec::from_iter(0..500); count]);
        }
    }

    #[test]
    fn an_error_or_a_panic_ends_it() {
        let mut pieces = 0..50;
        let make = || pieces.next().map(Some).ok_or(anyhow::anyhow!("damaged"));
        assert!(on_four_threads(|| relay(&mut [(); 3], make, |(), _| ())).is_err());
        for _ in 0..20 {
            let endless = || relay(&mut [0, 1, 2], || Ok(Some(())), |at, ()| assert_ne!(*at, 1));
            assert!(std::panic::catch_unwind(|| on_four_threads(endless)).is_err());
        }
    }
}
