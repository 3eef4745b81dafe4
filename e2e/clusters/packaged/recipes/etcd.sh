#!/bin/bash
# Lets conda-forge's etcd 3.4 run with the flags and the probes that kubeadm writes for a later one.
flags=()
for flag; do
    case $flag in
        --feature-gates=* | --*watch-progress-notify-interval=* | --listen-metrics-urls=*) ;;
        *) flags+=("$flag") ;;
    esac
done
mkdir -p /probes && touch /probes/{health,livez,readyz}
busybox httpd -p 127.0.0.1:2381 -h /probes
# It cannot answer a request for a watch's progress, so it reports that often, unasked.
exec etcd-3.4 "${flags[@]}" --experimental-watch-progress-notify-interval=200ms
