model! {
    rho ~ Gamma(4, 4);
    alpha ~ HalfNormal(2);
    sigma ~ HalfNormal(1);
    y ~ MvNormal(0, add_diag(exp_quad_cov(x, alpha, rho), square(sigma))) observed;
}
