global: {scrape_interval: 10s}
scrape_configs:
  - job_name: ray
    authorization: {credentials_file: /secrets/ray_token}
    # Compose's DNS has a record for each replica, so scaled workers are found too.
    dns_sd_configs:
      - {names: [head, worker, train], type: A, port: 8080, refresh_interval: 10s}
