//! The command-line options of the sweep.

use std::path::PathBuf;

use priory::prelude::{Kernel, Metropolis, Nuts};

use crate::case::Case;
use crate::{further, known};

const CASE_SETS: &[(&str, &[Case])] = &[("known", known::CASES), ("further", further::CASES)];

pub struct Options {
    pub cases: Vec<&'static Case>,
    pub seed_count: u64,
    pub create_kernel: fn() -> Kernel,
    pub is_verbose: bool,
    pub export_directory: Option<PathBuf>,
}

impl Options {
    pub fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self {
            cases: Vec::new(),
            seed_count: 200,
            create_kernel: Kernel::default,
            is_verbose: false,
            export_directory: None,
        };
        let mut set_name = None;
        let mut case_names = None;
        while let Some(flag) = arguments.next() {
            // Cargo appends `--bench`, which must not become the value of the preceding flag.
            let mut read_value = || {
                arguments
                    .next()
                    .filter(|value| !value.starts_with("--"))
                    .ok_or_else(|| format!("`{flag}` requires a value"))
            };
            match flag.as_str() {
                "--bench" => {}
                "--verbose" => options.is_verbose = true,
                "--seeds" => options.seed_count = parse_seed_count(&read_value()?)?,
                "--kernel" => options.create_kernel = parse_kernel(&read_value()?)?,
                "--export" => options.export_directory = Some(read_value()?.into()),
                "--set" => set_name = Some(read_value()?),
                "--cases" => case_names = Some(read_value()?),
                _ => return Err(format!("unknown option `{flag}`")),
            }
        }
        options.cases = select_cases(set_name.as_deref(), case_names.as_deref())?;
        Ok(options)
    }
}

fn parse_seed_count(value: &str) -> Result<u64, String> {
    match value.parse() {
        Ok(count) if count > 0 => Ok(count),
        _ => Err(format!(
            "`--seeds` must be a positive integer, got `{value}`"
        )),
    }
}

fn parse_kernel(name: &str) -> Result<fn() -> Kernel, String> {
    match name {
        "default" => Ok(Kernel::default),
        "nuts" => Ok(|| Nuts::default().into()),
        "metropolis" => Ok(|| Metropolis::default().into()),
        _ => Err(format!(
            "`--kernel` must be default, nuts or metropolis, got `{name}`"
        )),
    }
}

fn select_cases(
    set_name: Option<&str>,
    case_names: Option<&str>,
) -> Result<Vec<&'static Case>, String> {
    let cases: Vec<&'static Case> = CASE_SETS
        .iter()
        .filter(|&&(name, _)| set_name.is_none_or(|selected| selected == name))
        .flat_map(|&(_, cases)| cases)
        .collect();
    if let Some(name) = set_name
        && cases.is_empty()
    {
        return Err(format!("`--set` must be known or further, got `{name}`"));
    }
    let Some(case_names) = case_names else {
        return Ok(cases);
    };
    case_names
        .split(',')
        .map(|name| {
            let case = cases.iter().copied().find(|case| case.name == name);
            case.ok_or_else(|| format!("`--cases` must name cases of the set, got `{name}`"))
        })
        .collect()
}
