//! Two inverse problems. Each has standard normal priors, normal noise, and a solver on a fine and
//! a coarse grid.

use rand::RngExt;
use rand_distr::StandardNormal;

#[derive(Clone, Copy)]
pub struct Problem {
    pub name: &'static str,
    /// The parameters that the data are simulated from.
    pub true_parameters: &'static [f64],
    pub noise_sd: f64,
    /// The fine grid, then the coarse one.
    pub grids: [usize; 2],
    pub solve: fn(&[f64], usize) -> Vec<f64>,
}

pub const PROBLEMS: [Problem; 2] = [
    Problem {
        name: "ode",
        true_parameters: &[0.4, -0.6, 0.3, 0.8, -0.5, 0.2],
        noise_sd: 0.1,
        grids: [100, 2],
        solve: solve_lotka_volterra,
    },
    Problem {
        name: "heat",
        true_parameters: &[0.5, -1.0, 0.8, 0.3, -0.7, 1.1, -0.4, 0.6],
        noise_sd: 0.01,
        grids: [128, 16],
        solve: solve_heat_equation,
    },
];

impl Problem {
    pub fn simulate_data(&self) -> Vec<f64> {
        let mut rng = priory::math::stream(1, 0);
        let exact = (self.solve)(self.true_parameters, self.grids[0]);
        exact
            .iter()
            .map(|value| value + self.noise_sd * rng.sample::<f64, _>(StandardNormal))
            .collect()
    }
}

/// Solves the Lotka-Volterra equations by Heun's method, with `steps` steps between outputs, and
/// returns both log populations at 15 times. `parameters` sets the four rates and the two initial
/// populations.
fn solve_lotka_volterra(parameters: &[f64], steps: usize) -> Vec<f64> {
    let rate = |index: usize| (0.3 * parameters[index]).exp();
    let [birth, predation, death, conversion] = [0, 1, 2, 3].map(rate);
    let rhs = |[prey, predators]: [f64; 2]| {
        [
            birth - predation * predators.exp(),
            conversion * prey.exp() - death,
        ]
    };
    let mut state = [1.0 + 0.3 * parameters[4], 0.3 * parameters[5] - 0.5];
    let step = 0.8 / steps as f64;
    let advance = |_| {
        for _ in 0..steps {
            let k1 = rhs(state);
            let k2 = rhs([0, 1].map(|index| state[index] + step * k1[index]));
            state = [0, 1].map(|index| state[index] + 0.5 * step * (k1[index] + k2[index]));
        }
        state
    };
    (0..15).flat_map(advance).collect()
}

/// Solves the heat equation on a rod with a uniform source and boundary values 0 and 1, by backward
/// Euler with as many time steps as `cells`. Returns the temperature at 7 sensors and 4 times.
/// `parameters` holds the cosine coefficients of the log conductivity.
fn solve_heat_equation(parameters: &[f64], cells: usize) -> Vec<f64> {
    let cell_width = 1.0 / cells as f64;
    let step = 0.4 / cells as f64;
    let conductance = |cell: usize| {
        let angle = std::f64::consts::PI * (cell as f64 + 0.5) * cell_width;
        let modes = parameters.iter().enumerate().map(|(mode, coefficient)| {
            coefficient * (mode as f64 * angle).cos() / (2.0 + 0.5 * mode as f64)
        });
        modes.sum::<f64>().exp() * step / (cell_width * cell_width)
    };
    let conductances: Vec<f64> = (0..cells).map(conductance).collect();
    // The Thomas algorithm, whose elimination is the same at every step.
    let mut inverse_pivots = vec![1.0; cells];
    let mut upper_factors = vec![0.0; cells];
    for node in 1..cells {
        inverse_pivots[node] = 1.0
            / (1.0 + conductances[node - 1] * (1.0 - upper_factors[node - 1]) + conductances[node]);
        upper_factors[node] = conductances[node] * inverse_pivots[node];
    }
    let mut temperature = vec![0.0; cells + 1];
    let mut readings = Vec::new();
    temperature[cells] = 1.0;
    for time in 1..=cells {
        for node in 1..cells {
            temperature[node] =
                (temperature[node] + 4.0 * step + conductances[node - 1] * temperature[node - 1])
                    * inverse_pivots[node]
        }
        for node in (1..cells).rev() {
            temperature[node] += upper_factors[node] * temperature[node + 1];
        }
        if time.is_multiple_of(cells / 4) {
            readings.extend((1..8).map(|sensor| temperature[sensor * cells / 8]));
        }
    }
    readings
}
