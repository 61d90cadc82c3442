apiVersion: 1
providers:
  - {name: Reverie, type: file, options: {path: /etc/grafana/dashboards}}
