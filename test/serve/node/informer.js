// Follows a namespace's ConfigMaps with the informer of Kubernetes' JavaScript client, and prints a line for each callback.
// Usage: KUBECONFIG=FILE node informer.js NAMESPACE LABEL_SELECTOR
import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node'

const [namespace, labelSelector] = process.argv.slice(2)
const config = new KubeConfig()
config.loadFromFile(process.env.KUBECONFIG ?? '')
const api = config.makeApiClient(CoreV1Api)

/** @returns {Promise<import('@kubernetes/client-node').V1ConfigMapList>} */
async function list() {
  const answer = await api.listNamespacedConfigMap({ namespace, labelSelector })
  console.log('list')
  return answer
}

const informer = makeInformer(config, `/api/v1/namespaces/${namespace}/configmaps`, list, labelSelector)
for (const verb of /** @type {const} */ (['add', 'update', 'delete'])) {
  informer.on(verb, (object) => console.log(verb, object.metadata?.name, object.metadata?.resourceVersion))
}
// The informer stops at an error, and leaves it to its user to start it again.
informer.on('error', (/** @type {unknown} */ error) => {
  console.error(String(error))
  setTimeout(() => informer.start(), 100)
})
await informer.start()
