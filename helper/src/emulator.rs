//! What a terminal would make of a program's output.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use longreach_protocol::ops::{Screen, TerminalSize};
use vt100::{Callbacks, CursorStyle, Parser};

/// An xterm without a display.
pub struct Emulator(Parser<Answers>);

/// What the terminal has to say to the program.
#[derive(Default)]
struct Answers(String);

impl Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        intermediate: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        command: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (intermediate, parameters, command) {
            (None, [[6]], 'n') => {
                write!(self.0, "\x1b[{};{}R", row + 1, column + 1).expect("writing to a string")
            }
            (None, [[5]], 'n') => self.0 += "\x1b[0n",
            (None, [] | [[0]], 'c') => self.0 += "\x1b[?1;2c",
            _ => {}
        }
    }
}

impl Emulator {
    pub fn new(TerminalSize { rows, columns }: TerminalSize) -> Self {
        Self(Parser::new_with_callbacks(rows, columns, 0, Answers::default()))
    }

    /// A fault in the emulation costs the picture, and never the job that printed it.
    fn guarded(&mut self, change: impl FnOnce(&mut Parser<Answers>)) {
        if catch_unwind(AssertUnwindSafe(|| change(&mut self.0))).is_err() {
            *self = Self::new(self.size());
        }
    }

    /// Shows `bytes`, and returns the answers to the questions in them.
    pub fn process(&mut self, bytes: &[u8]) -> String {
        self.guarded(|parser| parser.process(bytes));
        std::mem::take(&mut self.0.callbacks_mut().0)
    }

    pub fn resize(&mut self, TerminalSize { rows, columns }: TerminalSize) {
        self.guarded(|parser| parser.set_size(rows, columns));
    }

    fn size(&self) -> TerminalSize {
        let (rows, columns) = self.0.screen().size();
        TerminalSize { rows, columns }
    }

    pub fn wants_application_keys(&self) -> bool {
        self.0.screen().application_cursor()
    }

    pub fn screen(&self, cursor: u64) -> Screen {
        let (screen, size) = (self.0.screen(), self.size());
        let alternate = if screen.alternate_screen() { "\x1b[?1049h" } else { "" };
        Screen {
            size,
            rows: screen.rows(0, size.columns.get()).map(|row| row.trim_end().to_owned()).collect(),
            caret: screen.cursor_position(),
            paint: alternate.to_owned() + &screen.state_formatted(),
            cursor,
        }
    }

    /// What takes a terminal that has shown the same back to its usual modes. Empty if it is in them.
    pub fn undo_modes(&self) -> String {
        let (screen, usual) = (self.0.screen(), Parser::default());
        let usual = usual.screen();
        let changed = [
            // A scrolling region is set on the alternate screen, if at all, and outlasts it.
            (screen.alternate_screen(), "\x1b[r\x1b[?1049l"),
            (screen.attributes_formatted() != usual.attributes_formatted(), "\x1b[m"),
            (screen.hide_cursor(), "\x1b[?25h"),
            (screen.cursor_style() != CursorStyle::default(), "\x1b[0 q"),
        ];
        let undone =
            changed.into_iter().filter(|(is_changed, _)| *is_changed).map(|(_, undo)| undo);
        undone.collect::<String>() + &usual.input_mode_diff(screen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_are_answered_and_modes_undone() {
        let mut emulator = Emulator::new(TerminalSize::default());
        assert_eq!(emulator.process(b"ab\r\nc\x1b[6n\x1b[c"), "\x1b[2;2R\x1b[?1;2c");
        assert_eq!(emulator.undo_modes(), "");

        emulator.process(b"\x1b[?1049h\x1b[?1h\x1b[?25l\x1b[?1000h\x1b[?2004h\x1b[31mfull screen");
        let mut copy = Emulator::new(TerminalSize::default());
        copy.process(emulator.screen(0).paint.as_bytes());
        assert_eq!(
            (copy.screen(0).rows, copy.undo_modes()),
            (emulator.screen(0).rows, emulator.undo_modes())
        );

        emulator.process(emulator.undo_modes().as_bytes());
        assert_eq!(
            (emulator.undo_modes(), &emulator.screen(0).rows[..2]),
            ("".into(), &["ab".into(), "c".into()][..])
        );
    }
}
