//! `bergflow transforms`.

use bergflow::{Error, Registry, TransformInfo};
use clap::Args;

use crate::{Ending, terminal};

#[derive(Args)]
pub struct Arguments {
    /// The transform whose keys to list
    name: Option<String>,

    /// Print a JSON Schema for editors: of a whole pipeline file, or of NAME's config
    #[arg(long)]
    json_schema: bool,
}

pub fn main(arguments: &Arguments) -> Result<Ending, Error> {
    let registry = Registry::standard();
    let text = match (&arguments.name, arguments.json_schema) {
        (None, true) => format!("{:#}", registry.json_schema()),
        (Some(name), true) => format!("{:#}", registry.find(name)?.config_schema),
        (Some(name), false) => keys(&registry.find(name)?),
        (None, false) => {
            let line =
                |transform: &TransformInfo| format!("{:<18}{}", transform.name, transform.summary);
            registry.describe().iter().map(line).collect::<Vec<_>>().join("\n")
        }
    };
    terminal::print(text).map(|()| Ending::Complete)
}

fn keys(transform: &TransformInfo) -> String {
    let mut lines = vec![format!("{}: {}", transform.name, transform.summary)];
    lines.extend(transform.aliases.iter().map(|alias| format!("Also called {alias}")));
    for key in transform.keys() {
        let presence = match &key.default {
            _ if key.required => ", required".to_owned(),
            Some(default) => format!(", default {default}"),
            None => String::new(),
        };
        lines.push(format!("\n  {} ({}{presence})", key.name, key.kind));
        lines.extend(key.description.lines().map(|line| format!("      {line}")));
    }
    lines.join("\n")
}
