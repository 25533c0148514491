//! Telling a supervisor what the driver's compiler is working on, in case it crashes.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// A program that is being compiled from source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compilation {
    /// Stands for the source, the options and the driver. See
    /// [`Settings::uncompilable`](crate::Settings::uncompilable).
    pub key: String,
    /// What messages call the program.
    pub name: String,
}

type Listener = Box<dyn Fn(Option<Compilation>) + Send + Sync>;

static LISTENER: OnceLock<Listener> = OnceLock::new();

/// Has `listener` called before each compilation in this process, and with `None` after it.
pub fn on_compiling(listener: impl Fn(Option<Compilation>) + Send + Sync + 'static) {
    let _ = LISTENER.set(Box::new(listener));
}

/// Runs `compile`, with the listener told before and after.
pub(crate) fn announced<T>(key: &str, name: &str, compile: impl FnOnce() -> T) -> T {
    let Some(listener) = LISTENER.get() else {
        return compile();
    };
    let (key, name) = (key.to_owned(), name.to_owned());
    listener(Some(Compilation { key, name }));
    let outcome = compile();
    listener(None);
    outcome
}
