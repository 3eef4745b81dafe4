# Stand-ins for the public images, from Debian's and conda-forge's packages. images.py builds each target.

FROM localhost/pod-root AS debian
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin

FROM debian AS python
ARG WHEELS_URL
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=${WHEELS_URL}

FROM scratch AS pause
COPY --from=debian /bin/busybox /
USER 65535:65535
ENTRYPOINT ["/busybox", "sleep", "infinity"]

FROM debian AS etcd
COPY --from=programs etcd /usr/local/bin/etcd-3.4
COPY etcd.sh /usr/local/bin/etcd

FROM debian AS server
ARG PROGRAM
COPY --from=programs ${PROGRAM} /usr/local/bin/

FROM localhost/node-root AS node
ARG PAUSE_IMAGE
ENV container=docker PATH=/usr/local/bin:/usr/sbin:/usr/bin
COPY --from=programs kubeadm kubectl kubelet /usr/bin/
RUN --mount=from=preloaded,target=/preloaded --mount=type=tmpfs,target=/run \
    containerd & ctr --namespace=k8s.io images import --no-unpack /preloaded/images.tar && kill $! && wait
COPY node/ /
RUN kubeadm version --output=short > /kind/version \
    && sed -i "s|PAUSE_IMAGE|${PAUSE_IMAGE}|" /etc/containerd/config.toml \
    && systemctl reenable containerd kubelet \
    && systemctl mask systemd-sysctl systemd-binfmt systemd-modules-load getty.target
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["boot-node"]
