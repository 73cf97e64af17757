//! Property tests that feed a parser valid input with random damage. No such input may make it panic.
//!
//! The cases are seeded, and proptest shrinks one that fails. `PROPTEST_CASES` sets how many there are.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

const DEFAULT_CASES: u32 = 1_500;
#[rustfmt::skip]
const AWKWARD_WORDS: &[&str] = &[
    "", "0", "-1", "38", "65536", "2147483648", "9223372036854775807", "-9223372036854775808", "18446744073709551615",
    "1e999", "null", "\"\"", "[]", "'", "`", "\\", "%", "\0", "\r\n", "\u{feff}", "é", "İ", "語", "\u{10ffff}", " ",
];

/// Checks `parse` on damaged copies of the `valid` texts. `parse` returns whether it accepted the text.
pub fn check_damaged_texts(valid: &[&str], mut parse: impl FnMut(&str) -> bool) {
    for text in valid {
        assert!(parse(text), "{text:?} is refused");
    }
    let texts = valid.iter().map(|text| words(text)).collect::<Vec<_>>();
    let word = prop_oneof![
        select(AWKWARD_WORDS).prop_map(String::from),
        select(texts.concat()),
        any::<char>().prop_map(String::from)
    ];
    run(damaged(texts, word).prop_map(|words| words.concat()), |text| parse(text));
}

/// As [`check_damaged_texts`], for a binary format.
pub fn check_damaged_bytes(valid: &[u8], mut parse: impl FnMut(&[u8]) -> bool) {
    assert!(parse(valid), "the valid input is refused");
    run(damaged(vec![valid.to_vec()], any::<u8>()), |bytes| parse(bytes));
}

/// One of `inputs`, in which up to three spans are replaced by an `item`, once or many times, or by nothing.
fn damaged<T: Clone + std::fmt::Debug + 'static>(
    inputs: Vec<Vec<T>>,
    item: impl Strategy<Value = T>,
) -> impl Strategy<Value = Vec<T>> {
    let edit = (any::<Index>(), select(&[0, 1, 1, 1, 2, 8][..]), item, select(&[0, 1, 1, 1, 1, 2, 101, 300][..]));
    (select(inputs), prop::collection::vec(edit, 1..=3)).prop_map(|(mut input, edits)| {
        for (start, length, item, count) in edits {
            let start = start.index(input.len() + 1);
            input.splice(start..input.len().min(start + length), std::iter::repeat_n(item, count));
        }
        input
    })
}

fn run<S: Strategy>(inputs: S, parse: impl FnMut(&S::Value) -> bool) {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { DEFAULT_CASES };
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let parse = RefCell::new(parse);
    let accepted = Cell::new(0);
    let result =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha)).run(&inputs, |input| {
            accepted.set(accepted.get() + u32::from(parse.borrow_mut()(&input)));
            Ok(())
        });
    if let Err(failure) = result {
        panic!("{failure}");
    }
    assert!(accepted.get() > 0, "every damaged input was refused, so little of the parser was reached");
}

/// Each run of letters and digits is one word, and so is every other character.
fn words(text: &str) -> Vec<String> {
    let chars = text.chars().collect::<Vec<_>>();
    chars.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric()).map(String::from_iter).collect()
}

/// The number of panics on pool threads since the first call. Code under test sees such a panic only as an error, so a
/// test has to count them.
pub fn pool_panics() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    static HOOK: std::sync::Once = std::sync::Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            // A test's own thread is named after the test, with its modules.
            let is_in_pool = std::thread::current().name().is_some_and(|name| !name.contains("::"));
            COUNT.fetch_add(is_in_pool.into(), Relaxed);
            report(panic);
        }));
    });
    COUNT.load(Relaxed)
}
