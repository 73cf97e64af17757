//! Feeds a parser valid texts with random damage. `HIBERG_FUZZ_SECONDS` makes each such test go on for that long.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;

const QUICK_ROUNDS: u64 = 1_500;
const LONGEST_TEXT: usize = 1 << 16;
const MOST_TEXTS: usize = 4_000;
const AWKWARD: [&str; 24] = [
    "0",
    "-1",
    "38",
    "65536",
    "2147483648",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "1e999",
    "null",
    "\"\"",
    "[]",
    "'",
    "`",
    "\\",
    "%",
    "\0",
    "\r\n",
    "\u{feff}",
    "é",
    "İ",
    "語",
    "\u{10ffff}",
    " ",
];

/// How often a pool's thread has panicked since this was first called. A task's panic reaches its caller as a mere error.
pub fn panics() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    static COUNTING: std::sync::Once = std::sync::Once::new();
    COUNTING.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            COUNT.fetch_add(u64::from(std::thread::current().name().is_some_and(is_a_helper_thread)), Relaxed);
            report(panic);
        }));
    });
    COUNT.load(Relaxed)
}

/// A test's own thread is named for the test, with its modules.
fn is_a_helper_thread(name: &str) -> bool {
    !name.contains("::")
}

/// `parse` says whether it took the text. Texts that it takes are damaged further, which leads deeper into it.
pub fn survives(valid: &[&str], mut parse: impl FnMut(&str) -> bool) {
    let seconds = std::env::var("HIBERG_FUZZ_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let (end, rng) = (Instant::now() + Duration::from_secs(seconds.unwrap_or(0)), &mut Rng::with_seed(1));
    valid.iter().for_each(|text| assert!(parse(text), "{text:?} is refused"));
    let mut texts = valid.iter().map(|&text| text.to_owned()).collect::<Vec<_>>();
    let (mut rounds, mut taken) = (0, 0);
    while rounds < QUICK_ROUNDS || Instant::now() < end {
        let among = if rng.bool() { valid.len() } else { texts.len() };
        let text = damaged(&texts[rng.usize(..among)], &texts[rng.usize(..texts.len())], rng);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| parse(&text)));
        if outcome.unwrap_or_else(|_| panic!("the parser failed on {text:?}")) {
            taken += 1;
            match texts.len() {
                MOST_TEXTS => texts[rng.usize(valid.len()..MOST_TEXTS)] = text,
                _ => texts.push(text),
            }
        }
        rounds += 1;
    }
    println!("{rounds} texts, of which {taken} were taken");
    assert!(taken > 0, "every damaged text was refused, so little of the parser was reached");
}

fn damaged(text: &str, other: &str, rng: &mut Rng) -> String {
    let words = |text| {
        let mut words = Vec::<String>::new();
        for c in str::chars(text) {
            match words.last_mut().filter(|word| c.is_alphanumeric() && word.ends_with(char::is_alphanumeric)) {
                Some(word) => word.push(c),
                None => words.push(c.into()),
            }
        }
        words
    };
    let (mut own, other) = (words(text), words(other));
    for _ in 0..rng.usize(1..=3) {
        let span = |length: usize, rng: &mut Rng| {
            let start = rng.usize(..=length);
            start..length.min(start + [0, 1, 1, 1, 2, 8][rng.usize(..6)])
        };
        let place = span(own.len(), rng);
        let new = match rng.u32(..8) {
            0 => String::new(),
            1 => rng.char(..).into(),
            2 => own[place.clone()].concat().repeat([2, 3, 101, 300][rng.usize(..4)]),
            3..=5 => AWKWARD[rng.usize(..AWKWARD.len())].into(),
            _ => other[span(other.len(), rng)].concat(),
        };
        own.splice(place, [new]);
    }
    own.concat().chars().take(LONGEST_TEXT).collect()
}
