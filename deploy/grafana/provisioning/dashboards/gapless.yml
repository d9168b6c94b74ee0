apiVersion: 1
providers:
  - name: gapless
    type: file
    options: {path: /etc/gapless/dashboards}
