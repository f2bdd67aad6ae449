//! A case's data, from the JSON that Stan reads.

use std::path::Path;

use serde_json::Value;

pub fn read_json(path: &Path) -> Result<Value, String> {
    let text =
        std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    serde_json::from_str(&text).map_err(|error| format!("{}: {error}", path.display()))
}

pub struct Data(pub Value);

fn parse_vector(value: &Value) -> Vec<f64> {
    value
        .as_array()
        .expect("a list")
        .iter()
        .map(|number| number.as_f64().expect("a number"))
        .collect()
}

impl Data {
    pub fn scalar(&self, name: &str) -> f64 {
        self.0[name].as_f64().expect("a number")
    }

    pub fn size(&self, name: &str) -> usize {
        self.scalar(name) as usize
    }

    pub fn vector(&self, name: &str) -> Vec<f64> {
        parse_vector(&self.0[name])
    }

    pub fn matrix(&self, name: &str) -> Vec<Vec<f64>> {
        self.0[name]
            .as_array()
            .expect("a list of rows")
            .iter()
            .map(parse_vector)
            .collect()
    }

    /// Converts Stan's 1-based indices to 0-based indices.
    pub fn indices(&self, name: &str) -> Vec<usize> {
        self.vector(name)
            .iter()
            .map(|&index| index as usize - 1)
            .collect()
    }
}
