"""The user-defined estimator of the workload "plug-in IPS"."""


def estimate_ips(sample):
    return (sample.error / sample.propensity).sum() / sample.size
