//! Searches the names of files.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use longreach_protocol::ops::{Case, Filter};
use longreach_protocol::{Code, Error, Result};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use parking_lot::Mutex;

use super::walk::{Candidate, Walk};
use crate::fs::PathFilter;

fn name<'a>(file: &Candidate<'a>) -> &'a Path {
    if file.is_named() { file.path.file_name().map_or(file.path, Path::new) } else { file.relative }
}

pub(super) fn by_glob(walk: &Walk, glob: &str) -> Result<()> {
    if glob.starts_with('!') {
        return Err(Error::new(Code::InvalidInput, "a glob for names cannot be negated")
            .hint(r"list all names and exclude it, or write \! for a name that starts so"));
    }
    let ignore_case = match walk.options.case {
        Case::Smart => !glob.chars().any(char::is_uppercase),
        case => case == Case::Insensitive,
    };
    let filter = Filter { include: vec![glob.to_owned()], exclude: Vec::new() };
    let compile = || PathFilter::with_case(&filter, ignore_case);
    let first = Mutex::new(Some(compile()?));
    walk.run(|| {
        // Threads that share one contend for its scratch space.
        let filter = first.lock().take();
        let filter = filter.unwrap_or_else(|| compile().expect("it has compiled before"));
        let mut writer = walk.results.writer();
        move |file: Candidate| {
            writer.count_file();
            let is_result = (glob == "*" || filter.names(name(&file))) && writer.claim();
            if is_result && file.is_named() {
                // Roots are answered in their order.
                writer.start_file(file.root, file.relative);
                writer.end_file();
            } else if is_result {
                writer.name(file.root, file.relative);
            }
        }
    });
    Ok(())
}

pub(super) fn by_likeness(walk: &Walk, text: &str) -> Result<()> {
    let case = match walk.options.case {
        Case::Smart => CaseMatching::Smart,
        Case::Sensitive => CaseMatching::Respect,
        Case::Insensitive => CaseMatching::Ignore,
    };
    let pattern =
        &Pattern::new(text.trim_prefix("./"), case, Normalization::Smart, AtomKind::Fuzzy);
    let found = &Mutex::new(Vec::new());
    walk.run(|| {
        let mut writer = walk.results.writer();
        let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
        move |file: Candidate| {
            writer.count_file();
            let path = name(&file).to_string_lossy();
            let mut score =
                |text: &str| pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher);
            if let Some(in_path) = score(&path) {
                // What matches in the file's own name is more likely to be meant.
                let in_name = path.rsplit('/').next().and_then(score).unwrap_or(0);
                let rank = (Reverse(in_path + in_name), path.len());
                found.lock().push((rank, file.root, PathBuf::from(file.relative)));
            }
        }
    });
    let mut found = std::mem::take(&mut *found.lock());
    found.sort_unstable();
    let mut writer = walk.results.writer();
    for (_, root, relative) in &found {
        if !writer.claim() {
            break;
        }
        writer.start_file(*root, relative);
    }
    Ok(())
}
