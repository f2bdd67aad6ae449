data { int N; int J; array[N] int group; vector[N] x; vector[N] y; }
parameters { vector[2] mu; vector<lower=0>[2] tau; real<lower=0> sigma; real<lower=-1, upper=1> rho; vector[J] u; vector[J] v; }
model {
  vector[J] a = mu[1] + tau[1] * u;
  vector[J] b = mu[2] + tau[2] * (rho * u + sqrt(1 - square(rho)) * v);
  mu ~ normal(0, 5); tau ~ normal(0, 2); sigma ~ normal(0, 2); u ~ std_normal(); v ~ std_normal();
  y ~ normal(a[group] + b[group] .* x, sigma);
}
