//! The ways in which sources state quality.

use gapless_model::{Quality, Refusal};
use serde::Deserialize;

use super::condition::Accepted;

/// How codes are read. Booleans and plain words need no scheme, and a number is never guessed at.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) enum QualityCodes {
    #[default]
    Words,
    OpcDa,
    OpcUa,
    Listed(Lists),
}

/// A code in neither list is bad.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Lists {
    good: Accepted,
    #[serde(default)]
    uncertain: Accepted,
}

impl TryFrom<toml::Value> for QualityCodes {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value.as_str() {
            Some("opc-da") => Ok(Self::OpcDa),
            Some("opc-ua") => Ok(Self::OpcUa),
            None if value.is_table() => value.try_into().map(Self::Listed).map_err(|error| error.message().into()),
            _ => Err(r#"expected "opc-da", "opc-ua", or lists such as { good = [0], uncertain = [1] }"#.into()),
        }
    }
}

impl QualityCodes {
    pub(super) fn read(&self, text: &str) -> Result<Quality, Refusal> {
        let code = || match text.strip_prefix("0x") {
            Some(hex) => i64::from_str_radix(hex, 16).ok(),
            None => text.strip_suffix(".0").unwrap_or(text).parse().ok(),
        };
        let by_code = match self {
            Self::Words => None,
            Self::OpcDa => code().map(from_opc_da),
            Self::OpcUa => code().map(from_opc_ua),
            Self::Listed(lists) if lists.good.includes(text) => Some(Quality::Good),
            Self::Listed(lists) if lists.uncertain.includes(text) => Some(Quality::Uncertain),
            Self::Listed(_) => Some(Quality::Bad),
        };
        by_code.or_else(|| from_word(text)).ok_or_else(|| {
            Refusal::malformed(format!("the quality {text:?} is not known: list it in the mapping's `quality_codes`"))
        })
    }
}

/// Bits 7 and 6 decide. The high byte is the vendor's.
pub(crate) fn from_opc_da(code: i64) -> Quality {
    match (code >> 6) & 0b11 {
        0b11 => Quality::Good,
        0b01 => Quality::Uncertain,
        _ => Quality::Bad,
    }
}

/// The top two of 32 bits decide.
fn from_opc_ua(code: i64) -> Quality {
    match (code >> 30) & 0b11 {
        0b00 => Quality::Good,
        0b01 => Quality::Uncertain,
        _ => Quality::Bad,
    }
}

/// Only the start counts, so that `Bad_NotConnected` and `GoodClamped` are understood.
fn from_word(text: &str) -> Option<Quality> {
    const WORDS: [(&str, Quality); 8] = [
        ("true", Quality::Good),
        ("good", Quality::Good),
        ("ok", Quality::Good),
        ("uncertain", Quality::Uncertain),
        ("stale", Quality::Uncertain),
        ("false", Quality::Bad),
        ("bad", Quality::Bad),
        ("error", Quality::Bad),
    ];
    let starts_with = |word: &str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    WORDS.iter().find(|(word, _)| starts_with(word)).map(|(_, quality)| *quality)
}
