//! Decides how much bulk data may be on its way over one link.
//!
//! Whatever has been written sits in buffers that no later frame can overtake: pipes, OpenSSH's
//! window, TCP. So only enough is written to keep the link busy, which is its rate times its round
//! trip, plus a little slack.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const MIN_BUDGET: usize = 256 << 10;
const FIRST_BUDGET: usize = 1 << 20;
const MAX_BUDGET: usize = 8 << 20;

/// The queueing that a small request may meet, which pays for jitter and late wake-ups.
const SLACK: Duration = Duration::from_millis(15);

/// The rate is an average over about this many of the latest bytes.
const RATE_MEMORY: f64 = (4 << 20) as f64;

/// On a long link, frames leave no faster than this many times its rate. With data going both
/// ways, acknowledgements come in bunches, and a whole budget would otherwise queue at once.
const GAIN: f64 = 1.15;

/// How far a late wake-up may be caught up on.
const CATCH_UP: Duration = Duration::from_millis(4);

const ROUND_TRIP_SAMPLES: usize = 4;

#[derive(Default)]
pub(crate) struct Pacer {
    /// The size and departure of each frame that is not acknowledged yet.
    flights: VecDeque<(usize, Instant)>,
    in_flight: usize,
    acknowledged: u64,
    last_ack: Option<Instant>,
    next_departure: Option<Instant>,
    /// Measured on an idle link.
    round_trips: VecDeque<Duration>,
    /// Decaying sums of bytes delivered, and of the time that the link spent on them.
    delivered: f64,
    busy_seconds: f64,
}

impl Pacer {
    pub(crate) fn is_idle(&self) -> bool {
        self.flights.is_empty()
    }

    pub(crate) fn has_room(&self, now: Instant) -> bool {
        self.in_flight < self.budget() && self.held_until(now).is_none()
    }

    /// Until when the next frame has to wait, even with room in the budget.
    pub(crate) fn held_until(&self, now: Instant) -> Option<Instant> {
        self.next_departure.filter(|departure| *departure > now && !self.is_idle())
    }

    pub(crate) fn sent(&mut self, bytes: usize, now: Instant) {
        self.flights.push_back((bytes, now));
        self.in_flight += bytes;
        if self.round_trip().is_some_and(|round_trip| round_trip > SLACK) {
            let start = self.next_departure.map_or(now, |due| due.clamp(now - CATCH_UP, now));
            self.next_departure = Some(
                start + Duration::from_secs_f64(bytes as f64 / GAIN / self.rate().max(1) as f64),
            );
        }
    }

    pub(crate) fn measured_round_trip(&mut self, time: Duration) {
        self.round_trips.truncate(ROUND_TRIP_SAMPLES - 1);
        self.round_trips.push_front(time);
    }

    /// The other end has now received `count` bulk frames in all.
    pub(crate) fn acknowledge(&mut self, count: u64, now: Instant) {
        let newly = count.saturating_sub(self.acknowledged).min(self.flights.len() as u64);
        let Some(&(_, departure)) = self.flights.front().filter(|_| newly > 0) else { return };
        let bytes: usize = self.flights.drain(..newly as usize).map(|(bytes, _)| bytes).sum();
        self.acknowledged += newly;
        self.in_flight -= bytes;

        // The link began on these frames when it finished the ones before, or when they left.
        // Idle time is thus left out, and a slow producer does not make the link look slow.
        let earliest = departure + self.round_trip().unwrap_or_default();
        let began = self.last_ack.map_or(earliest, |last| last.max(earliest));
        let kept = (-(bytes as f64) / RATE_MEMORY).exp();
        self.delivered = self.delivered * kept + bytes as f64;
        self.busy_seconds = self.busy_seconds * kept + now.duration_since(began).as_secs_f64();
        self.last_ack = Some(now);
    }

    /// Bytes a second, or `u64::MAX` while nothing is known.
    pub(crate) fn rate(&self) -> u64 {
        if self.delivered == 0.0 { u64::MAX } else { (self.delivered / self.busy_seconds) as u64 }
    }

    pub(crate) fn round_trip(&self) -> Option<Duration> {
        self.round_trips.iter().min().copied()
    }

    fn budget(&self) -> usize {
        match self.round_trip() {
            Some(round_trip) if self.delivered > 0.0 => {
                let time = round_trip + SLACK.max(round_trip / 4);
                ((self.rate() as f64 * time.as_secs_f64()) as usize).clamp(MIN_BUDGET, MAX_BUDGET)
            }
            _ => FIRST_BUDGET,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: usize = 64 << 10;

    /// Sends frames over a model link, no faster than one per `spacing`. Returns the pacer and the
    /// share of the time that the link was busy.
    fn simulate(rate: f64, round_trip: Duration, spacing: Duration) -> (Pacer, f64) {
        let mut pacer = Pacer::default();
        pacer.measured_round_trip(round_trip);
        let service = Duration::from_secs_f64(FRAME as f64 / rate);
        let start = Instant::now();
        let (mut now, mut link_free, mut acks, mut count) = (start, start, VecDeque::new(), 0);
        for _ in 0..4000 {
            now += spacing;
            now = pacer.held_until(now).unwrap_or(now);
            while let Some(ack) = acks.pop_front_if(|ack| *ack <= now || !pacer.has_room(now)) {
                count += 1;
                now = now.max(ack);
                pacer.acknowledge(count, ack);
            }
            pacer.sent(FRAME, now);
            link_free = link_free.max(now) + service;
            acks.push_back(link_free + round_trip);
        }
        (pacer, (service * 4000).div_duration_f64(link_free - start))
    }

    #[test]
    fn the_link_stays_full_and_its_queue_short() {
        for (rate, milliseconds) in [(12.5e6, 40), (125e6, 2), (12.5e6, 200), (100e6, 40)] {
            let round_trip = Duration::from_millis(milliseconds);
            let (pacer, busy) = simulate(rate, round_trip, Duration::ZERO);
            let queueing = pacer.budget() as f64 / rate - round_trip.as_secs_f64();
            assert!(busy > 0.97, "{rate} B/s, {milliseconds} ms: busy {busy}");
            assert!(queueing < 0.051, "{rate} B/s, {milliseconds} ms: queueing {queueing} s");
        }
    }

    #[test]
    fn a_slow_producer_does_not_make_the_link_look_slow() {
        let (pacer, _) = simulate(100e6, Duration::from_millis(10), Duration::from_millis(20));
        assert!((95_000_000..105_000_000).contains(&pacer.rate()), "{}", pacer.rate());
    }
}
