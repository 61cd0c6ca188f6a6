//! One flag per config key, made from the config type's own schema.

use bergflow::AddFilesConfig;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use serde_json::{Map, Value};

/// The config that the flags give.
pub struct ConfigFlags {
    pub config: AddFilesConfig,
    pub sets_discovery: bool,
}

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Switch,
    Number,
    List,
    Map,
}

/// Each key with its schema, but for `error_handling`, which is `--errors`.
fn keys() -> impl Iterator<Item = (String, Shape, Value)> {
    let properties = schemars::schema_for!(AddFilesConfig).remove("properties");
    let properties = properties.and_then(|all| all.as_object().cloned()).unwrap_or_default();
    properties.into_iter().filter(|(key, _)| key != "error_handling").map(|(key, schema)| {
        let shape = match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("boolean") => Shape::Switch,
            Some("integer") => Shape::Number,
            Some("array") => Shape::List,
            Some("object") => Shape::Map,
            _ => Shape::Text,
        };
        (key, shape, schema)
    })
}

fn help(schema: &Value) -> String {
    let mut help = schema["description"].as_str().unwrap_or_default().replace('\n', " ");
    if let Some(choices) = schema["enum"].as_array().or(schema["items"]["enum"].as_array()) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
        help += &format!(" [choices: {}]", choices.join(", "));
    }
    match &schema["default"] {
        Value::String(default) => format!("{help} [default: {default}]"),
        Value::Number(default) => format!("{help} [default: {default}]"),
        _ => help,
    }
}

impl Args for ConfigFlags {
    fn augment_args(command: Command) -> Command {
        command.args(keys().map(|(key, shape, schema)| {
            let flag = Arg::new(&key).long(key.replace('_', "-")).help(help(&schema));
            let flag = flag.help_heading("Config (repeat a flag for a list or map)");
            match shape {
                Shape::Text => flag.value_name("TEXT").required(schema.get("default").is_none()),
                Shape::Number => flag.value_name("N").value_parser(value_parser!(u32)),
                Shape::List => flag.value_name("ENTRY").action(ArgAction::Append),
                Shape::Map => flag.value_name("KEY=VALUE").action(ArgAction::Append),
                Shape::Switch => {
                    let flag = flag.value_name("BOOL").num_args(0..=1).require_equals(true);
                    let parser = clap::builder::BoolishValueParser::new();
                    flag.default_missing_value("true")
                        .value_parser(parser)
                        .hide_possible_values(true)
                }
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ConfigFlags {
    fn from_arg_matches(given: &ArgMatches) -> Result<Self, clap::Error> {
        let invalid = |message: String| clap::Error::raw(ErrorKind::ValueValidation, message);
        let mut config = Map::new();
        for (key, shape, _) in keys().filter(|(key, ..)| given.contains_id(key)) {
            let texts = || given.get_many::<String>(&key).into_iter().flatten().cloned();
            // The text is not quoted, since it may be a secret.
            let pair = |text: String| match text.split_once('=') {
                Some((name, value)) if !name.trim().is_empty() => {
                    Ok((name.trim().to_owned(), value.to_owned()))
                }
                _ => Err(invalid(format!("--{} takes KEY=VALUE", key.replace('_', "-")))),
            };
            let value = match shape {
                Shape::Text => texts().next().into(),
                Shape::Switch => given.get_one::<bool>(&key).copied().into(),
                Shape::Number => given.get_one::<u32>(&key).copied().into(),
                Shape::List => texts().collect(),
                Shape::Map => texts().map(pair).collect::<Result<_, _>>()?,
            };
            config.insert(key, value);
        }
        let sets_discovery = config.contains_key("discover_partitions");
        let config = serde_path_to_error::deserialize(Value::Object(config));
        Ok(Self { config: config.map_err(|cause| invalid(cause.to_string()))?, sets_discovery })
    }

    fn update_from_arg_matches(&mut self, given: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(given).map(|flags| *self = flags)
    }
}
