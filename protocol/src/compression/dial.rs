//! Picks the strongest level at which this machine, on this data, still keeps the link busy.

use std::time::{Duration, Instant};

use crate::stream::WINDOW;

/// The levels in use, each with the time that it takes for a byte, relative to the others.
const LEVELS: [(i32, f64); 6] = [(-4, 0.4), (1, 0.55), (3, 0.75), (5, 1.65), (6, 2.0), (7, 2.6)];

/// What is assumed at first: that so many seconds at cost 1 have given so many bytes.
const PRIOR: (f64, f64) = (0.000_44, 20_000.0);

/// Both are sums over about this many of the latest bytes that went in.
const MEMORY: f64 = (4 << 20) as f64;

/// A new level loses the window, so one is kept for at least this many bytes.
const TENURE: usize = 4 << 20;

pub(super) struct Dial {
    /// Its place in [`LEVELS`], and how much has been compressed with it.
    current: Option<(usize, usize)>,
    seconds: f64,
    output: f64,
    /// When the link will have carried all the output so far.
    carried: Option<Instant>,
}

impl Default for Dial {
    fn default() -> Self {
        Self { current: None, seconds: PRIOR.0, output: PRIOR.1, carried: None }
    }
}

impl Dial {
    /// For a link of `rate` bytes a second, with `in_flight` bytes of this stream unconsumed.
    pub(super) fn level(&mut self, rate: u64, in_flight: usize, now: Instant) -> i32 {
        self.current.take_if(|(_, done)| *done >= TENURE);
        let (place, _) = self.current.get_or_insert_with(|| {
            // The more waits to be sent, the more time there is. What waits beyond a relay is not in
            // flight, and what is may only wait for its reader, whom compressing harder cannot help.
            let ahead = self.carried.map_or(0.0, |time| time.duration_since(now).as_secs_f64());
            let backlog = (ahead * rate as f64).clamp(in_flight as f64 / 2.0, WINDOW as f64);
            let share_of_time = 0.7 + 1.6 * backlog / WINDOW as f64;
            let affordable = share_of_time * self.output / rate as f64 / self.seconds;
            (LEVELS.iter().rposition(|(_, cost)| *cost <= affordable).unwrap_or(0), 0)
        });
        LEVELS[*place].0
    }

    /// At the latest level, `input` bytes have become `output` between `start` and `end`.
    pub(super) fn measured(
        &mut self,
        rate: u64,
        input: usize,
        output: usize,
        [start, end]: [Instant; 2],
    ) {
        let Some((place, done)) = &mut self.current else { return };
        let on_link = |bytes: usize| Duration::from_secs_f64(bytes as f64 / rate.max(1) as f64);
        let free = self.carried.map_or(end, |time| time.clamp(end, end + on_link(WINDOW)));
        self.carried = Some(free + on_link(output));
        let kept = (-(input as f64) / MEMORY).exp();
        self.seconds = self.seconds * kept + (end - start).as_secs_f64() / LEVELS[*place].1;
        self.output = self.output * kept + output as f64;
        *done += input;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends 128 MB that shrink by `ratio`, from a machine that takes `speed` bytes a second at cost 1.
    /// Returns the shares of the time for which the link and the compressor were busy, and the last level.
    fn simulate(rate: u64, speed: f64, ratio: usize) -> (f64, f64, i32) {
        let (input, start, mut dial) = (1 << 17, Instant::now(), Dial::default());
        let service = Duration::from_secs_f64((input / ratio) as f64 / rate as f64);
        let (mut now, mut link_free, mut level) = (start, start, 0);
        for _ in 0..1000 {
            level = dial.level(rate, 0, now);
            let (_, cost) = LEVELS.iter().find(|(known, _)| *known == level).unwrap();
            let end = now + Duration::from_secs_f64(input as f64 * cost / speed);
            dial.measured(rate, input, input / ratio, [now, end]);
            (now, link_free) = (end, link_free.max(end) + service);
        }
        let share = |time: Duration| time.div_duration_f64(link_free - start);
        (share(service * 1000), share(now - start), level)
    }

    #[test]
    fn the_link_stays_busy_and_the_time_that_it_takes_is_used() {
        for (speed, ratio) in [(80e6, 5), (130e6, 5), (130e6, 12), (300e6, 12)] {
            let (link, compressor, _) = simulate(12_500_000, speed, ratio);
            assert!(link > 0.95 && compressor > 0.8, "{speed}, {ratio}: {link}, {compressor}");
        }
        assert_eq!(simulate(1_000_000, 130e6, 5).2, 7);
        assert_eq!(simulate(125_000_000, 130e6, 5).2, -4);
    }
}
