//! `app_config.xml`: tasks to a GPU, and threads to a task. What the volunteer set there stays
//! unless an option says otherwise.

use super::Request;
use super::markup::{Document, Element};
use super::versions::{CPU_CLASS, CPU_PER_GPU_TASK};

pub struct Tuning {
    pub threads: f64,
    pub tasks_per_gpu: f64,
}

fn app_entry<'a>(document: &'a Document, app: &str) -> Option<Element<'a>> {
    let mut entries = document.entries().into_iter();
    entries.rfind(|entry| entry.name == "app" && entry.value("name") == app)
}

fn cpu_entry<'a>(document: &'a Document, app: &str) -> Option<Element<'a>> {
    document.entries().into_iter().rfind(|entry| {
        entry.name == "app_version"
            && entry.value("app_name") == app
            && entry.value("plan_class") == CPU_CLASS
    })
}

fn number(entry: Option<Element>, name: &str) -> Option<f64> {
    let value = entry?.value(name).parse().ok();
    value.filter(|number: &f64| number.is_finite() && *number > 0.0)
}

/// The most threads, up to four, that leave no core idle. More would gain nothing, as the client
/// runs several tasks, and fewer would hold more tasks in memory at once.
fn default_threads(cores: usize) -> u32 {
    (1..=4)
        .rfind(|threads| cores.is_multiple_of(*threads as usize))
        .unwrap_or(1)
}

/// Brings the entries of our app up to date, and returns what then holds.
pub fn update(document: &mut Document, app: &str, request: &Request) -> Tuning {
    let Request {
        cpu,
        cores,
        threads,
        tasks_per_gpu,
        ..
    } = request;
    let cores = *cores;
    let mut missing = Vec::new();
    if app_entry(document, app).is_none() {
        missing.push(format!(
            "<app>
        <name>{app}</name>
        <fraction_done_exact/>
        <gpu_versions>
            <gpu_usage>1</gpu_usage>
            <cpu_usage>{CPU_PER_GPU_TASK}</cpu_usage>
        </gpu_versions>
    </app>"
        ));
    }
    if cpu_entry(document, app).is_none() {
        missing.push(format!(
            "<app_version>
        <app_name>{app}</app_name>
        <plan_class>{CPU_CLASS}</plan_class>
        <avg_ncpus>{}</avg_ncpus>
    </app_version>",
            default_threads(cores)
        ));
    }
    document.prepend(&missing);
    // At each start the client would show a notice about an entry that fits no version.
    while let Some(unused) = cpu_entry(document, app)
        .filter(|_| !cpu)
        .map(|entry| entry.span)
    {
        document.remove(|entry| entry.span == unused);
    }

    if let Some((threads, entry)) = threads.zip(cpu_entry(document, app)) {
        document.set(entry.span, None, "avg_ncpus", &threads.to_string());
    }
    if let Some(tasks) = *tasks_per_gpu {
        // Rounded down, or the last task would not fit.
        let mut values = vec![("gpu_usage", f64::from(1000 / tasks) / 1000.0)];
        // The client ignores either of the two without the other.
        if number(app_entry(document, app), "cpu_usage").is_none() {
            values.push(("cpu_usage", CPU_PER_GPU_TASK));
        }
        for (name, value) in values {
            if let Some(entry) = app_entry(document, app) {
                document.set(entry.span, Some("gpu_versions"), name, &value.to_string());
            }
        }
    }
    let share = number(app_entry(document, app), "gpu_usage").unwrap_or(1.0);
    Tuning {
        threads: number(cpu_entry(document, app), "avg_ncpus")
            .unwrap_or(default_threads(cores).into()),
        tasks_per_gpu: (1.0 / share).floor().max(1.0),
    }
}
