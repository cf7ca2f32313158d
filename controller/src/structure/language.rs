//! The languages whose grammars are built in.

use ast_grep_language::SupportLang::{self, *};
use ast_grep_language::{Language, LanguageExt};

use crate::{Code, Error, Location, Result};

/// One for each feature of `ast-grep-language` in `Cargo.toml`. Any other panics when it is used.
pub(super) const ALL: [SupportLang; 21] = [
    Bash, C, Cpp, CSharp, Css, Go, Html, Java, JavaScript, Json, Kotlin, Lua, Markdown, Php,
    Python, Ruby, Rust, Swift, Tsx, TypeScript, Yaml,
];

pub(super) fn name(language: SupportLang) -> String {
    language.to_string().to_lowercase()
}

fn choices() -> String {
    format!("--language takes {}", ALL.map(name).join(", "))
}

pub(super) fn find(name: &str) -> Option<SupportLang> {
    name.parse().ok().filter(|language| ALL.contains(language))
}

pub(super) fn named(name: &str) -> Result<SupportLang> {
    find(name).ok_or_else(|| {
        Error::new(Code::Unsupported, format!("there is no parser for {name:?}"))
            .with_hint(choices())
    })
}

pub(super) fn of(file: &Location) -> Result<SupportLang> {
    let unknown = || {
        Error::new(Code::Unsupported, "its extension names no language that has a parser")
            .at(file)
            .with_hint(choices())
    };
    SupportLang::from_path(file.path())
        .filter(|language| ALL.contains(language))
        .ok_or_else(unknown)
}

/// Whether a file of `outer` can have code of `inner` in it, as HTML has scripts.
pub(super) fn embeds(outer: SupportLang, inner: SupportLang) -> bool {
    outer
        .injectable_languages()
        .is_some_and(|names| names.iter().any(|name| find(name) == Some(inner)))
}

pub(super) fn spells_keywords_one_way(language: SupportLang) -> bool {
    matches!(language, C | Cpp | CSharp | Go | Java | JavaScript | Python | Rust | Tsx | TypeScript)
}

/// Of the files in which there can be code of `language`.
pub(super) fn extensions(language: SupportLang) -> Vec<String> {
    let own = |language: SupportLang| {
        let types = language.file_types();
        let globs = types.definitions().iter().flat_map(|definition| definition.globs());
        globs.map(|glob| glob.trim_start_matches("*.").to_owned()).collect::<Vec<_>>()
    };
    ALL.into_iter()
        .filter(|outer| *outer == language || embeds(*outer, language))
        .flat_map(own)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_has_its_grammar_and_its_extensions() {
        for language in ALL {
            assert_eq!(language.ast_grep("x").root().text(), "x", "{language}");
            assert_eq!(find(&name(language)), Some(language));
            assert!(!extensions(language).is_empty());
        }
        assert_eq!(extensions(Tsx), ["htm", "html", "xhtml", "tsx"]);
    }
}
