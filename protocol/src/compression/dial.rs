//! Picks the strongest level at which this machine, on this data, still keeps the link busy.

use std::time::Duration;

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
}

impl Default for Dial {
    fn default() -> Self {
        Self { current: None, seconds: PRIOR.0, output: PRIOR.1 }
    }
}

impl Dial {
    /// For a link of `rate` bytes a second. `backlog` is the share of the stream's credit that is in
    /// use: the more waits to be sent, the more time there is.
    pub(super) fn level(&mut self, rate: u64, backlog: f64) -> i32 {
        self.current.take_if(|(_, done)| *done >= TENURE);
        let (place, _) = self.current.get_or_insert_with(|| {
            let link_seconds = self.output / rate as f64;
            let affordable = (0.7 + 0.8 * backlog) * link_seconds / self.seconds;
            (LEVELS.iter().rposition(|(_, cost)| *cost <= affordable).unwrap_or(0), 0)
        });
        LEVELS[*place].0
    }

    /// At the latest level, `input` bytes have become `output` in `time`.
    pub(super) fn measured(&mut self, input: usize, output: usize, time: Duration) {
        let Some((place, done)) = &mut self.current else { return };
        let kept = (-(input as f64) / MEMORY).exp();
        self.seconds = self.seconds * kept + time.as_secs_f64() / LEVELS[*place].1;
        self.output = self.output * kept + output as f64;
        *done += input;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where it settles, if a machine takes `speed` bytes a second at cost 1, and they shrink by `ratio`.
    fn settled(rate: u64, backlog: f64, speed: f64, ratio: usize) -> i32 {
        let mut dial = Dial::default();
        for _ in 0..200 {
            let level = dial.level(rate, backlog);
            let (_, cost) = LEVELS.iter().find(|(known, _)| *known == level).unwrap();
            dial.measured(
                1 << 17,
                (1 << 17) / ratio,
                Duration::from_secs_f64(131_072.0 * cost / speed),
            );
        }
        dial.level(rate, backlog)
    }

    #[test]
    fn the_level_follows_the_link_the_machine_the_data_and_the_backlog() {
        assert_eq!(settled(12_500_000, 0.5, 130e6, 5), 6);
        assert_eq!(settled(125_000_000, 0.5, 130e6, 5), -4);
        assert_eq!(settled(12_500_000, 0.5, 300e6, 5), 7);
        assert_eq!(settled(12_500_000, 0.5, 130e6, 12), 3);
        assert_eq!(settled(12_500_000, 0.1, 130e6, 5), 3);
    }
}
