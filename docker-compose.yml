# ZooKeeper, a broker and a one-node Kubernetes, to try Leader on. See docs/kubernetes.md.
name: leader

services:
  zookeeper:
    image: zookeeper:3.9
    ports: ["127.0.0.1:2181:2181"]
    volumes: [zookeeper:/data, zookeeper-log:/datalog]

  broker:
    image: apache/activemq-classic:5.18.7
    ports: ["127.0.0.1:61613:61613"]
    volumes: [broker:/opt/apache-activemq/data]
    networks:
      default:
        ipv4_address: 172.29.61.13 # pods can't resolve Compose's names

  kubernetes:
    image: rancher/k3s:v1.34.1-k3s1
    command: [server, --disable=traefik, --disable=metrics-server, --disable=servicelb]
    hostname: kubernetes
    privileged: true
    tmpfs: [/run, /var/run]
    environment:
      K3S_KUBECONFIG_OUTPUT: /output/kubeconfig
      K3S_KUBECONFIG_MODE: "644"
    ports: ["127.0.0.1:6443:6443"]
    volumes: [kubernetes:/var/lib/rancher/k3s, ./.compose:/output]

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.61.0/24

volumes:
  zookeeper:
  zookeeper-log:
  broker:
  kubernetes:
