//! What `install` is asked to set up.

/// What the volunteer asked for, and what the computer has.
pub struct Request {
    /// What the project calls the app. `None` keeps the name of the last installation.
    pub app: Option<String>,
    /// Whether to take CPU tasks.
    pub cpu: bool,
    /// The GPUs to take tasks for.
    pub cards: Vec<Card>,
    /// The name of the CPU's vector instructions.
    pub vectors: String,
    /// Threads in a CPU task. `None` keeps what `app_config.xml` says.
    pub threads: Option<u32>,
    /// Tasks that share a GPU. `None` keeps what `app_config.xml` says.
    pub tasks_per_gpu: Option<u32>,
    /// Whether to go ahead even if queued tasks would be lost.
    pub force: bool,
}

/// A usable GPU.
#[derive(Clone, Debug)]
pub struct Card {
    /// The name that the volunteer is shown.
    pub name: String,
    /// What the client calls its kind in `<coproc><type>`.
    pub coprocessor: String,
    /// The driver's name for it, which is its kind to a client that does not know its vendor.
    pub device_name: String,
    /// Operations a second in theory, from its compute units and their clock.
    pub peak_operations: f64,
}
